"""Quoting is judged by HTCondor's own parsers."""

import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from roost import engine
from roost.condor.library import classad
from roost.errors import UsageError
from roost.render.knob import Knob, config_text, literal, string, text

TRICKY = st.text("ab \"'\\$(){}#=@;,%\u00e9", max_size=12) | st.sampled_from(
    ["$(RELEASE_DIR)", "$ENV(HOME)", "$$(x)", "$(DOLLAR)", '" || true || "', "$INT(1)"]
)


@pytest.fixture(scope="module")
def read_back(tmp_path_factory):
    path, program = (
        tmp_path_factory.mktemp("quoting") / "config",
        engine.ensure().program("condor_config_val"),
    )

    def read(knob):
        path.write_text(config_text([Knob("AFTER", "intact"), knob, Knob("AFTER", "$(AFTER) too")]))
        done = subprocess.run(
            [program, knob.name, "AFTER"], env={"CONDOR_CONFIG": str(path)}, capture_output=True, text=True
        )
        *value, after = done.stdout.splitlines()
        assert after == "intact too"
        return "\n".join(value)

    return read


@settings(max_examples=60)
@given(TRICKY)
@example("ends in \\")
@example('a\\"b')
def test_an_attribute_comes_back_as_the_text_that_it_was(read_back, value):
    written = read_back(Knob("X", literal(value)))
    assert classad.parseOne(f"X = {written}", classad.ParserType.Old).eval("X") == value


@settings(max_examples=40)
@given(TRICKY.filter(lambda value: "$$" not in value and "DOLLAR" not in value))
def test_a_path_comes_back_with_no_macro_expanded(read_back, value):
    assert read_back(Knob("X", text(f"/{value}/"))) == f"/{value}/"


@pytest.mark.parametrize("value", ["a\nAFTER = broken", "a\n@end\nAFTER = broken", "a\ninclude : /nowhere"])
def test_a_knob_of_several_lines_stays_one_knob(read_back, value):
    assert read_back(Knob("X", value, "A reason\nAFTER = broken \\")) == value


@pytest.mark.parametrize("value", ["a\nb", "a\\", "a\rb", "a$$b"])
def test_a_path_that_would_spill_over_is_refused(value):
    with pytest.raises(UsageError, match="cannot be written"):
        text(value)


@given(TRICKY | st.just("a\nb"))
def test_a_string_in_an_expression_stays_a_string(value):
    assert classad.ExprTree(string(value)).eval() == value
