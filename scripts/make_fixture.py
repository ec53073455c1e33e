"""Write tests/fixtures/VERSION.tar.gz: a small vault that every later release must open.

Run it once for each release that changes the format, and never change an earlier one's file.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ambervault

STORY = r"""
sql() { python -c 'import sqlite3, sys; sqlite3.connect("app.db").executescript(sys.argv[1])' "$1"; }
hook() { echo "{\"session_id\": \"c\", \"hook_event_name\": \"$1\", $2}" | amber hook claude; }
mkdir -p project/node_modules; cd project
seq 30 > lines; echo A=1 > .env; echo old > pruned; echo patched > node_modules/m; ln -s lines link
printf x > "$(printf 'odd \377')"
sql "CREATE TABLE t (id INTEGER PRIMARY KEY, s, version); INSERT INTO t VALUES (1, 'on', 1), (2, 'on', 1)"
amber run -- sh -c 'echo new > pruned'
amber vault prune --older-than 0 --yes
printf '[[rule]]\neffect = "deny"\npaths = ["denied"]\n' > ../policy; amber policy set ../policy
amber run --session files -- sh -c \
    'sed -i 2s/.*/agent/ lines; rm .env link odd* node_modules/m; seq 20 | split -l 1; touch denied; true'
sed -i 25s/.*/person/ lines
amber undo files --yes; amber redo --yes
amber run --session rows -- python -c \
    'import sqlite3; sqlite3.connect("app.db").executescript("UPDATE t SET s = 0, version = 2")'
sql "UPDATE t SET s = 'mine', version = 3 WHERE id = 2"
plan=$(amber recovery plan rows | awk 'NR == 1 { print $2 }')
amber recovery run $(amber recovery approve $plan --yes | awk 'NR == 1 { print $1 }') || test $? = 3
amber session start patches
patch=$(echo proposed | amber --json patch propose patches made | cut -d '"' -f 4)
amber patch apply patches $patch --check true
lease=$(amber --json file checkout made --owner ann --no-hold | grep -o '"lease":"[^"]*' | cut -c 10-)
echo leased | amber file write made --lease $lease; amber file release made --lease $lease
hook UserPromptSubmit '"prompt": "Tidy up"'; amber recorder stop
amber vault checkpoint > ../checkpoint; amber export files -o ../bundle
cd ..; tar czf "$1" --owner=0 --group=0 project vault checkpoint bundle
"""

with tempfile.TemporaryDirectory(prefix="fixture-") as scratch:
    target = Path(__file__).parents[1] / f"tests/fixtures/{ambervault.__version__}.tar.gz"
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": f"{scratch}/user"}
    environment |= {"AMBER_HOME": f"{scratch}/state", "AMBER_VAULT": f"{scratch}/vault"}
    subprocess.run(["sh", "-ec", STORY, "-", target], cwd=scratch, env=environment, check=True)
