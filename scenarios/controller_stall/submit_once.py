"""Submit a script so that it runs once, even if sbatch times out: submit_once.py SCRIPT."""

import subprocess
import sys
import time
import uuid

ATTEMPTS = 5
NO_ANSWER = (
    "Socket timed out",
    "Unexpected message",
    "Unable to contact slurm controller",
    "Zero Bytes",
)


def ask(*command):
    """The command's output, or None if the controller did not answer."""
    result = subprocess.run(command, capture_output=True, text=True)
    sys.stderr.write(result.stderr)
    if result.returncode == 0:
        return result.stdout
    if any(words in result.stderr for words in NO_ANSWER):
        return None
    sys.exit(result.returncode)


def insist(action):
    for attempt in range(ATTEMPTS):
        answer = action()
        if answer is not None:
            return answer
        time.sleep(2**attempt)
    sys.exit(f"No answer after {ATTEMPTS} tries. A held job named {name} may exist.")


def find_or_submit():
    found = ask("squeue", "--me", "--noheader", "--format=%i", f"--name={name}")
    if found != "":
        return found
    # A request that timed out may be served after the look-up. Held, that copy can never run.
    return ask("sbatch", "--parsable", "--hold", f"--job-name={name}", *sys.argv[1:])


name = f"once-{uuid.uuid4().hex}"
job = insist(find_or_submit).split()[0].partition(";")[0]
insist(lambda: ask("scontrol", "release", job))
print(job)
