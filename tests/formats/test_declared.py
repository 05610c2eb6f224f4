"""The files of rough-set tools declare their class, their types and their missing values."""

import pytest

from streamred.model.errors import DataError
from tests.formats.reference import rows_of

PUMPS = [
    {"class": "leak", "seal": "1", "age": 4},
    {"class": "none", "seal": None, "age": 2.5},
    {"class": "none", "seal": "2", "age": None},
]
RSESLIB = "# pumps\nmissing_value gap, -\nfault dec, nominal\nseal nominal\nnote skip\nage c, num\n"
RSESLIB_ROWS = "leak 1 a 4\n# remark\nnone gap a 2.5\nnone\t2 b -\n"
FILES = {
    "KEEL": "@relation p\n@attribute fault{leak,none}\n@attribute seal {1, 2}\n"
    "@attribute age real[0,9]\n@attribute note {a}\n@inputs seal, age\n@output fault\n@data\n"
    "leak, 1, 4, a\nnone, <null>, 2.5, a\nnone, 2, ?, a\n",
    "RSES": '% pumps\nTABLE "p"\nATTRIBUTES 3\n "seal" symbolic\n age numeric 1\n fault symbolic\n'
    'OBJECTS 3\n1 4 "leak"\nMISSING 2.5 none\n2 NULL none\n',
    "Rseslib": f"\\beginheader\n{RSESLIB}\\endheader\n\n{RSESLIB_ROWS}",
    "Orange": "fault\tseal\tnote\tage\tw\nleak none\td\tstring\tc\tc\nclass\t\t\t\tweight\n"
    "leak\t1\ta\t4\t1\nnone\t~\ta\t2.5\t1\nnone\t2\tb\t?\t2\n",
    "Orange in one row": "cD#fault,D#seal,i#note,age\nleak,1,a,4\nnone,?,a,2.5\nnone,2,b,\n",
    "RSDA": "$S;fault;none;leak;$S;seal;1;2;$C;age\n$S;2;0;1;$S;2;1;0;$C;4\n"
    "$S;2;1;0;$S;2;0;0;$C;2.5\n$S;2;1;0;$S;2;0;1;$C;NA\n",
}


@pytest.mark.parametrize("kind", FILES)
def test_what_a_file_declares_is_obeyed(read, kind):
    table = read(FILES[kind], decision="fault" if kind == "RSDA" else None)
    assert rows_of(table) == PUMPS and not table.rejections
    assert kind.split()[0] in table.layout.format


@pytest.mark.parametrize("kind", FILES)
def test_an_option_wins(read, kind):
    assert rows_of(read(FILES[kind], decision="seal"))[0] == {
        "class": "1",
        "fault": "leak",
        "age": 4,
    }


def test_rseslib_with_its_header_in_another_file(read, tmp_path):
    (tmp_path / "p.hdr").write_text(RSESLIB)
    assert rows_of(read(RSESLIB_ROWS, "p.dat")) == PUMPS


def test_several_classes_need_a_choice(read):
    with pytest.raises(DataError, match=r"'fault', 'note'\. Choose one with --decision"):
        read(FILES["KEEL"].replace("@output fault", "@outputs fault, note"))


def test_text_in_a_column_that_is_declared_numeric_costs_its_row(read):
    table = read(FILES["KEEL"].replace("2.5", "old"))
    assert [rejection.reason for rejection in table.rejections] == ["bad_value"]


@pytest.mark.parametrize("kind", ["KEEL", "RSES", "Rseslib"])
def test_a_declaration_that_is_cut_short(read, kind):
    with pytest.raises(DataError, match="whole"):
        read(FILES[kind][:45])


def test_letters_are_not_always_oranges_types(read):
    assert len(read("a,b,k\nc,d,s\nc,m,w\nd,d,s\n").group) == 3


def test_rsda(read):
    text = "$I;t;t;$M;wind;n;s;$S;fault;a;b\np;$I;1;2;$M;2;0.25;0.75;$S;2;1;1\n"
    text += "q;$I;3;4;$M;2;0.5;0.5;$S;2;0;1\n"
    assert rows_of(read(text))[0] == {"class": "a, b", "t": (1, 2), "wind.n": 0.25, "wind.s": 0.75}
    nameless = read("$I;t;t\n$I;1;2\n$I;3;4\n")
    assert len({*nameless.group.classes}) == 2 and "class of its own" in nameless.layout.notes[0]
    with pytest.raises(DataError, match="do not fit"):
        read("$I;t;t;$S;f;a\n$I;1;2;$S;7;1\n$I;1;2;$S;7;1\n")
