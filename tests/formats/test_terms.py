import pytest

from streamred.formats.terms import in_configuration, in_python, on_command_line


@pytest.mark.parametrize(
    ("message", "python", "configuration"),
    [
        ("Use --header 5.", "Use `header=5`.", "Use `header: 5`."),
        ("See --default-class.", "See `default_class`.", "See `labels.default`."),
        ("--missing 'I/O x' helps", "`missing=['I/O x']` helps", '`missing: ["I/O x"]` helps'),
        ("--decimal , or so", "`decimal=','` or so", '`decimal: ","` or so'),
        (
            "--interval a=b,c then",
            "`intervals={'a': ['b', 'c']}` then",
            '`intervals: {"a": ["b", "c"]}` then',
        ),
        ("a row's '--id' --no", "a row's '--id' --no", "a row's '--id' --no"),
    ],
)
def test_options_in_other_terms(message, python, configuration):
    assert (in_python(message), in_configuration(message)) == (python, configuration)


def test_settings_as_options():
    assert on_command_line("sheet: '`id`'; `max_missing`") == "--sheet: '`id`'; --max-missing"
