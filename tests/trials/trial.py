"""One trial: a run meets its faults, its user tries again, and the oracle looks at the targets."""

import json
import random
import re
import shutil
import signal
from contextlib import chdir, suppress
from dataclasses import dataclass, field

from support.databases import SERVERS
from trials import oracle
from trials.jobs import job_of
from trials.oracle import Wrong
from trials.process import Command

_MOST_TRIES = 4
_UNCLEAR = re.compile(r"Traceback|An unexpected|[Pp]anick|It hung|Exception ignored")
_NEEDS_JUDGEMENT = re.compile("--resend|has rows|has had more of .* than another target")


@dataclass
class Result:
    struck: list = field(default_factory=list)
    """Each fault that struck inside a run, with whether that run then failed to finish."""
    advised: bool = False
    """Whether a retry gave an error, and the user had to do as it said."""
    refused: str | None = None
    """The error that the trial ended with, if it did not end with the rows."""
    log: list = field(default_factory=list)


class Trial:
    """`folder` is empty. If it `can_fill`, it is on a small file system of its own.

    `preamble` is code to put before the pipeline's.
    """

    def __init__(self, scenario, folder, servers, can_fill=False, preamble=""):
        self.scenario, self.folder, self.servers = scenario, folder, servers
        self.can_fill, self.chance = can_fill, random.Random(f"trial {scenario.seed}")
        self.result, self.preamble, self.damaged = Result(), preamble, set()
        self.run_id = "trial" if scenario.retry == "same id" else None

    def run(self):
        """Raises `Wrong` if a promise is broken."""
        with chdir(self.folder):
            self._set_up()
            done = False
            for number, fault in enumerate(self.scenario.faults):
                done = self._suffer(fault, self._retry() if number else self._start())
                self._require_whole(f"after {fault.kind}")
                if done:
                    break
                if number == 0:
                    self.job.edit()
            if done or self._recover():
                self._require_right()
        return self.result

    def _set_up(self):
        self.job = job = job_of(self.scenario, self.servers, self.preamble)
        job.set_up(lambda: self._command(["run", "job.py", "--run-id", "old"]))
        for target in job.targets:
            oracle.require_one_of(target.rows(), [job.old(target)], "Before the trial")

    # What the user does

    def _start(self):
        return ["run", "job.py", *(["--run-id", self.run_id] if self.run_id else [])]

    def _retry(self):
        return ["resume"] if self.scenario.retry == "resume" and not self.run_id else self._start()

    def _command(self, arguments):
        return self._ended(Command(self.folder, arguments), arguments)

    def _ended(self, command, arguments):
        ending = command.ending()
        self.result.log.append(f"$ {' '.join(arguments)}\n{ending.output}[{ending.status}]")
        if _UNCLEAR.search(ending.output) or (ending.status > 0 and not ending.output.strip()):
            raise Wrong("A command ended with no clear message")
        return ending

    def _has_succeeded(self):
        """A kill can come after the run has ended. Then `clearwell runs` says so."""
        runs = json.loads(re.search(r"(?ms)^\[.*", self._command(["runs", "--json"]).output)[0])
        return any(run["status"] == "succeeded" and run["run_id"] != "old" for run in runs)

    def _recover(self):
        """Try again, and do as any error says. Returns whether a run has succeeded."""
        arguments = self._retry()
        for _ in range(_MOST_TRIES):
            held = [target.rows() for target in self.job.targets]
            ending = self._command(arguments)
            if ending.status == 0:
                return True
            self._require_whole("after a retry that failed")
            if not (arguments := self._advice(ending.output)):
                break
        if held != [target.rows() for target in self.job.targets]:
            raise Wrong("The last retry failed, and yet changed a target")
        self._accept_refusal(ending, "No retry succeeds")
        return False

    def _accept_refusal(self, ending, otherwise):
        """Only after another input or a lost manifest may the way on be the user's to judge."""
        is_excused = self.scenario.edit == "source" or self._has_landed_another_create()
        if not (is_excused and _NEEDS_JUDGEMENT.search(ending.output)):
            raise Wrong(otherwise)
        self.result.refused = ending.output.strip().splitlines()[-1]

    def _has_landed_another_create(self):
        """A `create` has landed, from another lookup or by a run that can no longer be told."""
        is_unrelated = self.scenario.edit == "lookup" or "manifest.json" in self.damaged
        has_landed = any(each.rows() in self.job.results(each) for each in self.job.targets)
        return self.scenario.mode == "create" and is_unrelated and has_landed

    def _advice(self, message):
        if "There is no unfinished run" in message:  # it had died before it had a folder
            return self._start()
        self.result.advised = True
        if found := re.search(r"The run in (\S+) has no readable manifest", message):
            shutil.rmtree(found[1])
            self.run_id = found[1].rpartition("/")[2]
            return self._start()
        if found := re.search(r"run: clearwell (resume .*)", message):  # the first way on
            return found[1].split()
        return self._start() if "start a new run." in message else None

    # The faults

    def _suffer(self, fault, arguments):
        """Run the command with the fault. Returns whether the work has been done in spite of it."""
        rival = None
        if fault.kind == "dropped download":
            self.job.source.drop(self.chance.choice([1, 2, 99]), fault.depth)
            ending = self._command(arguments)
            struck = self.job.source.has_dropped
            self.job.source.drop(0)
        else:
            command = Command(self.folder, arguments, fault)
            if struck := command.halted():
                rival = self._strike(fault, command, arguments)
            ending = self._ended(command, arguments)
            (self.folder / "ballast").unlink(missing_ok=True)
        done = ending.status == 0 or self._has_succeeded() if not rival else ending.status == 0
        if rival:
            done = self._ended(rival, ["(the rival)"]).status == 0 or done
        if fault.kind in ("kill", "ctrl-c", "damage"):
            struck = struck and not done
        if struck:
            self.result.struck.append((fault, ending.status != 0))
        if struck and fault.kind == "damage":
            self._damage()
        return done

    def _strike(self, fault, command, arguments):
        if fault.kind == "rival":
            rival = Command(self.folder, arguments)
            rival.runs_for(self.chance.choice([0.05, 0.2, 1.5]))
            command.go_on()
            return rival
        if fault.kind == "restart":
            server = SERVERS[getattr(self.servers, self.scenario.server)]
            server.crash()
            command.go_on()
            command.runs_for(self.chance.choice([0, 0.5]))
            server.start()
        elif fault.kind == "full disk":
            room = self.chance.choice([1, 1, 4096, 12288, 32768])
            if self.can_fill:
                with suppress(OSError):
                    size = shutil.disk_usage(self.folder).free - room + 1
                    (self.folder / "ballast").write_bytes(bytes(size))
            command.go_on(file_limit=None if self.can_fill else room)
        else:
            gently = fault.kind == "ctrl-c" or self.scenario.targets == ("snowflake",)
            late = self.chance.random() * 0.004 if fault.stage != "finishing" else None
            after = self.chance.choice([None, late])
            command.strike(signal.SIGINT if gently else signal.SIGKILL, after)
        return None

    def _damage(self):
        """Spoil one or two of the files that the dead run has left."""
        runs = self.folder / ".clearwell" / "runs"
        patterns = [
            "manifest.json",
            "rows-*",
            "rows-*",
            "rows-*",
            "events-*",
            "*.sealed",
            "*.sqlite",
        ]
        found = [
            paths
            for pattern in patterns
            if (paths := sorted(set(runs.rglob(pattern)) - set((runs / "job" / "old").rglob("*"))))
        ]
        for paths in self.chance.sample(found, min(len(found), self.chance.choice([1, 2]))):
            path = self.chance.choice(paths)
            content = path.read_bytes() if path.exists() else b""
            at = self.chance.randrange(len(content) or 1)
            spoilt = {
                "cut": content[:at],
                "zeroed": bytes(len(content)),
                "flipped": content[:at]
                + bytes(b ^ 1 for b in content[at:][:1])
                + content[at + 1 :],
            }
            how = self.chance.choice([*spoilt, "deleted"])
            path.unlink(missing_ok=True) if how == "deleted" else path.write_bytes(spoilt[how])
            self.damaged.add(path.name)
            self.result.log.append(f"({how}: {path.relative_to(runs)})")

    # What the targets must hold

    def _require_whole(self, when):
        for target in self.job.targets:
            old, results = self.job.old(target), self.job.results(target)
            allowed = [old, *results, *target.halfway(old, results[0])]
            require = oracle.require_one_of if target.is_atomic else oracle.require_no_strange_row
            require(target.rows(), allowed, f"In {target.kind} ({target.mode}) {when}")
        self.job.require_in_step()

    def _require_right(self):
        job = self.job
        self._require_targets(job.results, "at the end")
        if job.catches_up:  # the next run must bring each target up to date
            if (ending := self._command(["run", "job.py"])).status:
                self._accept_refusal(ending, "The run after the retry fails")
                self._require_targets(job.results, "after a refusal")
                return
            outdated = len(job.editions) - 1 if self.scenario.edit == "source" else 0
            self._require_targets(lambda target: job.results(target)[outdated:], "after one more")

    def _require_targets(self, allowed, when):
        for target in self.job.targets:
            place = f"In {target.kind} ({target.mode}) {when}"
            oracle.require_one_of(target.rows(), allowed(target), place)
            if leftovers := target.leftovers():
                raise Wrong(f"{target.kind} is left with {leftovers}")
