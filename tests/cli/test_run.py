import os
import signal
import subprocess
import sys

import pytest

from tests.harness import AMBER, results, wait_until
from tests.terminal import Terminal

pytestmark = pytest.mark.usefixtures("both_ways")


def test_streams_and_status_pass_through_and_one_line_sums_up(project):
    script = "cat > a; echo out; echo err >&2; exit 7"
    done = project.amber("run", "--session", "s", "--", "sh", "-c", script, input=b"in", status=7)

    assert (project.read("a"), done.stdout) == ("in", b"out\n")
    how = "" if project.gate else ", by scanning alone (--no-gate was given)"
    assert done.stderr.decode().splitlines() == [
        "err",
        f"amber: session s{how}: 1 path changed (1 added). Next: amber diff, amber undo",
    ]


def test_the_commands_own_flags_are_not_ours(project):
    done = project.amber("run", "--", "echo", "--json", "-C", "x", "--", "--help")

    assert done.stdout == b"--json -C x -- --help\n"


def test_with_json_the_commands_output_goes_to_standard_error(project):
    done = project.amber("run", "--json", "--", "echo", "hello")

    assert done.stdout.startswith(b"{") and done.stderr == b"hello\n"


@pytest.mark.parametrize(("command", "status"), [("./missing", 127), ("./plain", 126)])
def test_a_command_that_cannot_start_exits_as_in_a_shell(project, command, status):
    project.write({"plain": ""})

    assert b"Cannot run" in project.amber("run", "--", command, status=status).stderr


def test_inherited_descriptors_and_signal_dispositions_are_the_callers(project):
    source, sink = os.pipe()
    script = f"echo hi > /dev/fd/{sink}; exec grep -E 'SigBlk|SigIgn' /proc/self/status"
    direct = subprocess.run(["sh", "-c", script], capture_output=True, pass_fds=[sink])

    done = project.amber("run", "--", "sh", "-c", script, pass_fds=[sink])

    def masks(output):  # the C library keeps the signals above 31 for itself
        return [int(word, 16) % 2**31 for word in output.split()[1::2]]

    assert (os.read(source, 99), masks(done.stdout)) == (b"hi\nhi\n", masks(direct.stdout))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_reaches_the_command_and_the_step_is_still_recorded(project, number):
    process = project.start(
        "run",
        "--",
        "sh",
        "-c",
        "echo x > a; exec sleep 60",
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    wait_until((project / "a").exists)
    process.send_signal(number)

    assert process.wait() == 128 + number
    assert results(project.undo()) == {"a": "removed"}


def python(project, program):
    return Terminal(project, [*AMBER, "run", "--", sys.executable, "-c", program])


def test_a_command_that_leaves_the_terminal_alone_is_not_in_doubt(project):
    terminal = python(
        project, "import os, time; time.sleep(.2); open('a', 'w'); print(os.isatty(0))"
    )

    assert terminal.finish() == 0 and "True" in terminal.screen
    assert project.json("diff")["files"][0]["attribution"] == project.by_command


@pytest.mark.parametrize(
    "program",
    [
        "import curses; curses.wrapper(lambda s: (s.addstr('ready'), s.getkey()))",
        "input('ready')",
    ],
)
def test_a_command_that_takes_input_works_and_is_ambiguous_without_the_gate(project, program):
    terminal = python(project, f"open('a', 'w'); {program}")
    terminal.expect("ready")
    terminal.type("\n")

    assert terminal.finish() == 0
    if not project.gate:
        assert "1 ambiguous" in terminal.screen
        assert results(project.undo(status=3)) == {"a": "skipped"}
    assert results(project.undo(*[] if project.gate else ["--include-ambiguous"])) == {
        "a": "removed"
    }


def test_ctrl_c_reaches_the_command_once(project):
    terminal = python(
        project,
        "import signal, time; seen = []; signal.signal(2, lambda *_: seen.append(1));"
        "print('ready'); exec('while not seen: time.sleep(.01)'); time.sleep(.3); exit(len(seen))",
    )
    terminal.expect("ready")
    terminal.type("\x03")

    assert terminal.finish() == 1


@pytest.mark.parametrize("stop", ["\x1a", "stop\n"])
def test_a_command_can_be_suspended_and_resumed(project, stop):
    project.write(
        {
            "agent.py": "import os, signal\nprint('READY')\n"
            "while input() == 'stop': os.kill(os.getpid(), signal.SIGTSTP)\nprint('DONE')"
        }
    )
    shell = Terminal(project, ["bash", "--norc", "-i"], PS1="prompt> ")
    shell.type(" ".join([*AMBER, "run", "--", sys.executable, "agent.py\n"]))
    shell.expect("READY")
    shell.type(stop)
    shell.expect("Stopped")
    shell.expect("prompt> ")
    shell.type("fg\n")
    shell.expect("agent.py")
    shell.type("go\n")
    shell.expect("DONE")
    shell.expect("nothing changed")
    shell.type("exit\n")

    assert shell.finish() == 0


def test_a_long_capture_shows_a_progress_bar(project):
    project.write({f"f{n}": str(n) for n in range(600)})
    impatient = "from ambervault.cli import main, progress; progress._PATIENCE = 0; main.main()"
    terminal = Terminal(project, [sys.executable, "-c", impatient, "run", "--", "true"])

    assert terminal.finish() == 0
    assert "archiving" in terminal.screen and "%" in terminal.screen
