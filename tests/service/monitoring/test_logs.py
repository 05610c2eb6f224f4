import json
import subprocess
import sys


def logged(code, terminal=False):
    """In a process of its own, since logging is set up for a whole process."""
    settings = [{"sasl_plain_password": 'p"a\\ss', "client_id": "plant"}, {"session_token": "t0k"}]
    script = (
        "import logging, sys; from streamred.service.monitoring import logs\n"
        f"sys.stderr.isatty = lambda: {terminal}\n"
        f"logs.configure('debug', {settings!r})\n"
        f"log, secret = logging.getLogger('streamred.x'), {settings[0]['sasl_plain_password']!r}\n"
    )
    done = subprocess.run([sys.executable, "-c", script + code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    return done.stderr.splitlines()


def test_a_record_is_one_line_of_json_with_its_fields():
    [line] = logged("log.info('recovered', extra={'table': 'a\\nb', 'objects': 3})")
    record = json.loads(line)
    assert record.pop("time").endswith("Z")
    assert record == {
        "level": "info",
        "logger": "streamred.x",
        "message": "recovered",
        "table": "a\nb",
        "objects": 3,
    }


def test_secrets_are_masked_wherever_they_appear():
    [line] = logged(
        "try: raise OSError('token t0k')\n"
        "except OSError: log.exception('plant %s %r', secret, secret, extra={'a': {'b': [secret]}})"
    )
    record = json.loads(line)
    assert (record["message"], record["a"]) == ("plant *** '***'", {"b": ["***"]})
    assert record["traceback"].endswith("OSError: token ***")


def test_users_text_cannot_steer_a_terminal():
    [line] = logged("log.warning('rejected', extra={'id': '\\x1b[2J\\nfake'})", terminal=True)
    assert line.endswith(r"warning rejected id=\x1b[2J\nfake")


def test_a_library_is_heard_once_and_only_when_it_warns():
    lines = logged(
        "client = logging.getLogger('kafka.net'); client.debug('request')\n"
        "for n in range(3): client.error('attempt %d', n); log.info('ours')"
    )
    assert [json.loads(line)["message"] for line in lines] == ["attempt 0", *["ours"] * 3]


def test_a_lost_connection_does_not_look_like_a_crash():
    [line] = logged(
        "try: raise ConnectionResetError()\n"
        "except OSError: logging.getLogger('kafka.net').exception('lost')"
    )
    assert json.loads(line)["reason"] == "ConnectionResetError()"
    assert "Traceback" not in line
