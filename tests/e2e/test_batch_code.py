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


def test_a_pattern_or_a_delimiter_is_no_operator(daemon, folder):
    (folder / "a.fa").write_text(">one;1\nACGT\n>two;2\n")
    assert daemon.ok("batch", "--", "grep", "-c", ">", "{}", input="a.fa\n") == "2\n"
    assert daemon.ok("batch", "--", "cut", "-s", "-d", ";", "-f2", input="a.fa\n") == "1\n2\n"


@pytest.mark.parametrize("words", [[">", "{}"], [">{}"]])
def test_no_form_is_shown_that_would_empty_the_items(daemon, words):
    result = daemon.client("batch", "--", "count", *words, input="a.fa\n")
    assert result.returncode == 125 and ">" not in result.stderr.partition("write: ")[2]


def test_an_operator_right_after_the_item_is_refused_too(daemon, folder):
    form = daemon.client("batch", "--", "touch", "{};", "ls", "{}", input="a\n").stderr.partition("write: ")[2]
    assert daemon.shell(f"echo 'a b' | bulkhead batch -- {form}").stdout == "a b\n"


@pytest.mark.parametrize("command", [["script", "-qc", "echo {}", "/dev/null"], ["env", "-S", "sh -c 'echo {}'"]])
def test_an_item_is_no_code_for_the_shell_behind_another_program(daemon, command):
    result = daemon.client("batch", "--", *command, input="a;echo RAN\n")
    assert (result.returncode, result.stdout) == (123, "")


def test_the_ssh_of_rsync_has_no_script(daemon):
    assert "rsync" in daemon.ok("batch", "--dry-run", "--", "rsync", "-e", "ssh", "{}", "host:{}", input="a b\n")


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
