"""A whole scheduler in a package of its own, for the three commands in bin/."""

from anybatch.model.cause import Cause
from anybatch.model.site import Queue, Site
from anybatch.rundir.messages import Names
from anybatch.schedulers.base import Descriptor, Rejected, Scheduler, State, Status, Unavailable

TOY = Descriptor("toy", "toy_scheduler:Toy", programs=("toysub", "toystat"))
STATUSES = {
    "running": Status(State.RUNNING),
    "unknown": Status(State.GONE),
    "cancelled": Status(State.ENDED, Cause.CANCELLED),
    "124": Status(State.ENDED, Cause.TIME_LIMIT),
    "0": Status(State.ENDED, Cause.SUCCESS, exit_code=0),
}


class Toy(Scheduler):
    name = "toy"
    names = Names(id=("TOY_ID",), index="TOY_INDEX", allocation="TOY_(ID|INDEX)", array="TOY_INDEX")

    def discover(self):
        return Site("toy 1.0", queues=(Queue("main", default=True),))

    def submit_command(self, submission):
        shape = submission.shape
        counts = str(submission.count), str(shape.walltime or 0)
        return ["toysub", submission.name, *counts, submission.output, shape.queue or "main"]

    def submit(self, submission):
        return self._ask(*self.submit_command(submission), stdin=submission.script).split()

    def find(self, submission):
        return self._ask("toystat", "-n", submission.name).split()

    def status(self, names):
        rows = map(str.split, self._ask("toystat", *names).splitlines())
        return {
            id: STATUSES.get(word) or Status(State.ENDED, Cause.EXIT_CODE, exit_code=int(word)) for id, word in rows
        }

    def cancel(self, ids):
        self._ask("toydel", *ids)

    def _ask(self, *argv, stdin=""):
        reply = self.commands.run(argv, stdin=stdin)
        if reply.code != 0:
            raise (Rejected if "no such queue" in reply.stderr else Unavailable)(reply.text)
        return reply.stdout
