"""Commands of `batch` that hold shell operators, or code for an interpreter."""

import pytest


@pytest.mark.parametrize(
    "words, made",
    [
        (["echo", "{}", ">", "out"], {"out": "it's $x.txt\n"}),
        (["echo", "a  b", "", "<{}>", ">{.}.out", "2>&1"], {"it's $x.out": "a  b  <it's $x.txt>\n"}),
        (["touch", "{}", "&&", "echo", "{#}", "|", "tee", "{}"], {"it's $x.txt": "1\n"}),
        (["true", ";", "echo", '"$0"', "don't", ">>", "out"], {"out": "\"$0\" don't it's $x.txt\n"}),
    ],
)
def test_an_operator_is_refused_and_the_form_that_is_shown_works(daemon, folder, words, made):
    result = daemon.client("batch", "--", *words, input="it's $x.txt\n")
    assert (result.returncode, result.stdout, daemon.json("list", "--all")) == (125, "", [])
    form = result.stderr.partition("write: ")[2]
    assert daemon.shell(f'echo "it\'s \\$x.txt" | bulkhead batch -- {form}').returncode == 0, form
    assert {name: (folder / name).read_text() for name in made} == made


def test_q_takes_the_words_as_they_are(daemon):
    assert daemon.ok("batch", "-q", "--", "echo", "{}", ">", "out", input="A\n") == "A > out\n"
    assert daemon.ok("batch", "-q", "--", "/usr/bin/python3", "-c", "print({})", input="(2*3)\n") == "6\n"
    assert daemon.ok("batch", "--quote", "--", "sh", "-c", "echo {}", input="a; echo b\n") == "a\nb\n"


def test_find_keeps_the_semicolon_of_its_exec(daemon):
    command = ["find", "%", "-prune", "-exec", "echo", "found", "{}", ";"]
    assert daemon.ok("batch", "-I%", "--", *command, input="state\n") == "found state\n"


@pytest.mark.parametrize(
    "command, use",
    [
        (["env", "A=b", "/usr/bin/python3", "-c", "print('{}')"], "print(sys.argv[1])"),
        (["perl", "-le", "print '{}'"], 'print "$ARGV[0]\\n"'),
        (["nice", "awk", 'BEGIN { print "{}" }'], 'BEGIN { print ENVIRON["ITEM"] }'),
    ],
)
def test_an_item_that_would_be_code_fails_and_the_form_that_is_shown_works(daemon, command, use):
    item = "a'+'b\"\"c"
    for options in ([], ["--dry-run"]):
        result = daemon.client("batch", *options, "--", *command, input=f"{item}\ntwo words\n")
        assert result.returncode == 123 and result.stdout.count("\n") == 1 and "two words" in result.stdout
    before, _, after = result.stderr.partition("as data: ")[2].partition(", or give -q")[0].split("...")
    assert daemon.shell(f"bulkhead batch -- {before}{use}{after} <<'END'\n{item}\nEND").stdout == f"{item}\n"
