"""File systems that are really full, read-only, apart from the vault's, or able to clone blocks."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.torture.soak import soak


def run(project, script, unshare=("--user", "--map-root-user")):
    """Run a script with mounts of its own. `is STATUS COMMAND...` checks an exit status."""
    helpers = f"""amber() {{ {sys.executable} -m ambervault "$@"; }}
        is() {{ want=$1; shift; got=0; "$@" || got=$?; test $got = $want; }}
        fill() {{ cat /dev/zero > "$1" 2> /dev/null || true; }}
    """
    command = ["unshare", *unshare, "--mount", "sh", "-exc", helpers + script]
    done = subprocess.run(
        command, cwd=project.base, env=project.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_full_workspace_on_another_device_than_the_vault(project):
    run(
        project,
        """mount -t tmpfs -o size=1m none project; cd project
        seq 50000 > a; echo b > b; cp a ../a; amber run -- rm a b; fill junk
        is 1 amber undo --yes; test "$(ls -A)" = junk
        rm junk; amber undo --yes; cmp a ../a; amber audit verify""",
    )


def test_a_full_vault(project):
    project.limit(free_bytes=0)
    run(
        project,
        """mkdir vault; mount -t tmpfs -o size=2m none vault; cd project
        mkdir node_modules; seq 9999 > node_modules/m; echo a > a; amber run -- rm a
        is 1 amber run -- sh -c 'until [ -e ../full ]; do sleep 0.01; done; rm node_modules/m' &
        until amber status | grep -q Running; do :; done
        fill ../vault/junk; touch ../full; wait $!; test -s node_modules/m
        seq 5000 > new; is 125 amber run -- rm new
        rm ../vault/junk; amber audit verify; amber run -- rm new; amber undo --yes; test -s new""",
    )


def test_a_read_only_workspace_and_a_read_only_vault(project):
    run(
        project,
        """cd project; echo a > a; amber run -- sh -c 'echo b > a'; cd ..
        mount --bind project project; mount -o remount,bind,ro project
        is 3 amber -C project undo --yes; umount project
        mount --bind vault vault; mount -o remount,bind,ro vault
        amber -C project diff | grep -x +b; amber -C project audit verify
        is 1 amber -C project undo --yes; is 125 amber -C project run -- rm a; grep b project/a
        umount vault; amber -C project undo --yes; grep a project/a""",
    )


@pytest.mark.skipif(
    os.geteuid() or not (shutil.which("mkfs.xfs") and os.path.exists("/dev/loop-control")),
    reason="mounting XFS needs root, loop devices and xfsprogs",
)
def test_blocks_are_cloned_where_they_can_be(project):
    project.limit(free_bytes=0)
    project.env["AMBER_VAULT"] = str(project.base / "xfs/vault")
    run(
        project,
        """truncate -s 400M image; mkfs.xfs -q image; mkdir xfs; mount -o loop image xfs
        mkdir xfs/project; cd xfs/project; head -c 200M /dev/urandom > big; sum=$(sha256sum big)
        amber run -- sh -c 'echo x | dd of=big conv=notrunc'; amber undo --yes
        test "$(sha256sum big)" = "$sum"; amber audit verify""",
        unshare=(),
    )


def test_a_short_soak(project):
    assert soak(project, 6)["steps"] > 4
