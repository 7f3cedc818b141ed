"""ci/mutate's own checks: it makes the mutants that it says, and a switched one is the real one."""

import subprocess
import sys

import pytest
from harness import ROOT

sys.path.insert(0, str(ROOT / "ci/mutation"))

import checks
import main
import proving
import switches
from mutants import all_drops, list_mutants, name_constant

PROGRAM = """\
#include <assert.h>
#include <stdio.h>

static void add(int *sum, const int step[])
{
    assert(*sum < 99); /* 1 + 1 */
    if (*step < 2)
        *sum += *step;
    else if (*step == 9)
        return;
    else
        *sum = -*sum;
}

int main(void)
{
    int sum = 5;
    add(&sum, (int[]){1});
    add(&sum, (int[]){2});
    return printf("%d", sum) < 0;
}
"""


def names(text, *edit):
    return [mutant.name for mutant in list_mutants("src/a.c", text, *edit)]


def test_each_kind_of_mutant_is_made_and_no_other():
    edits = [name.split("«")[1].split("»")[0] for name in names(PROGRAM) if " add:" in name]
    assert edits == [
        *("< → <=", "< → >=", "2 → 1", "2 → 3", "*sum += *step; → ;", "+= → -=", "+= → ="),
        *("== → !=", "9 → 10", "9 → 8", "return; → ;", "*sum = -*sum; → ;"),
    ]


def test_constants_keep_their_base_and_names_are_unique():
    assert names("#define A 0x10U\nint b = 0777;\nint b = 0777;\n") == [
        *("a.c: #define A «0x10U → 0x11U»", "a.c: #define A «0x10U → 0xfU»"),
        *("a.c: int b = «0777 → 01000»;", "a.c: int b = «0777 → 0776»;"),
        *("a.c: int b = «0777 → 01000»; #2", "a.c: int b = «0777 → 0776»; #2"),
    ]


def test_rows_and_calls_of_confinement_are_dropped():
    text = 'struct s t[] = {\n    {"a", f},\n};\nbool f(void)\n{\n'
    text += "    return g(1) == 0 &&\n           h(fault);\n}\n"
    assert names(text, all_drops) == [
        'a.c: «{"a", f}, → »',
        "a.c f: return «g(1) → 0» == 0 &&",
        "a.c f: «h(fault) → true»;",
    ]


def test_every_source_file_can_be_read():
    sources = main.read_sources()
    for path in (p for p in sources if p.startswith(main.EXPOSED) and p.endswith(".c")):
        assert any(mutant.function for mutant in list_mutants(path, sources[path])), path


def build(path, text):
    command = ["gcc", "-w", "-xc", "-", ROOT / "ci/mutation/driver.c", "-Wl,--wrap=main"]
    subprocess.run([*command, "-o", path], input=text, text=True, check=True)
    return path


def outcome(program, **variables):
    done = subprocess.run([program], env=variables, capture_output=True, timeout=60)
    return done.returncode, done.stdout


def test_a_switched_mutant_behaves_as_one_that_is_built_alone(tmp_path):
    numbers = {mutant: number for number, mutant in enumerate(list_mutants("src/a.c", PROGRAM))}
    switched = build(tmp_path / "switched", switches.rewrite("src/a.c", PROGRAM, numbers))
    trace = checks.measure(str(switched), len(numbers), ()).trace
    places = switches.find_places(numbers)
    assert outcome(switched) == (0, b"-6")
    assert [m.name for m in numbers if not trace[places[m]]] == ["a.c add: «return; → ;»"]
    for mutant, number in numbers.items():
        alone = build(tmp_path / "alone", mutant.apply(PROGRAM))
        assert outcome(switched, MUTANT=str(number)) == outcome(alone), mutant.name


CHECKS = """\
int main(int count, char **words)
{
    while (*words[1] == 's') {}
    if (*words[1] == 'w') pause();
    if (*words[1] == 'q') exit(0);
    return *words[1] == 'f';
}
"""


@pytest.mark.parametrize("way", ["fail", "spin", "wait", "quit"])
def test_the_check_that_does_not_pass_is_named(tmp_path, way):
    program = str(build(tmp_path / "checks", CHECKS))
    good, bad = checks.Check(("pass",), 0, 0), checks.Check((way,), 0, 0)
    assert checks.run(program, [good, good])[0] is None
    assert checks.run(program, [good, bad, good])[0] is bad


def test_a_harmless_mutant_needs_a_reason(tmp_path):
    listing = tmp_path / "list"
    listing.write_text("Why,\nat length.\n    a\n    b\n\nWhy not.\n    c\n")
    assert list(main.read_harmless(listing)) == ["a", "b", "c"]
    listing.write_text("Why.\n    a\n\n    b\n")
    with pytest.raises(main.MutationError, match="no reason is given for b"):
        list(main.read_harmless(listing))


def test_a_constant_is_named_only_if_it_changes_alone():
    text = "#define A 0\nenum {\n    B = 0, /* x */\n    C = 0,\n    D,\n    E = 0\n};\nint f[0];\n"
    found = [name_constant(text, mutant) for mutant in list_mutants("src/a.h", text)]
    assert found == ["A", "B", None, "E", None]


def test_the_proofs_that_are_chosen_exist():
    script = (ROOT / "ci/prove").read_text()
    for proof in (*proving.CONTRACTS.values(), *proving.SEARCHES):
        assert f"prove_{proof}()" in script
