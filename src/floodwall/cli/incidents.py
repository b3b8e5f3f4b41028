"""Commands that watch traffic for floods."""

from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodwall.cli.options import AsJson, CaptureAs, Dates, Inputs, ModelVersion
from floodwall.support.errors import InputError
from floodwall.support.startup import keep_freed_memory
from floodwall.workspace.folder import Workspace

if TYPE_CHECKING:
    from floodwall.detection.judges import Judge


def _judge(workspace: Workspace | None, model: str | None) -> Judge:
    from floodwall.detection.judges import judge_of
    from floodwall.runtime.registry import Registry

    registry = Registry.of(workspace or Workspace.find()) if workspace or model else None
    return judge_of(registry.open(model) if registry and (model or registry.current()) else None)


def _counted(count: int, what: str) -> str:
    return f"{count or 'No'} {what}{'s' * (count != 1)}"


def detect(
    paths: Inputs,
    as_json: AsJson = False,
    model: ModelVersion = None,
    records: Annotated[Path | None, typer.Option(metavar="OUT", help="Write each record's verdict here.")] = None,
    hook: Annotated[bool, typer.Option("--hook", help="Call detect.hook for a file too, not only when live.")] = False,
    reading: CaptureAs = None,
    dates: Dates = None,
) -> None:
    """Report which address is under which attack, from captures, exports, logs or records. It needs no workspace.

    Example: tcpdump -U -s 256 -w - | floodwall detect - --json
    """
    from floodwall.detection import baseline_file
    from floodwall.detection.detecting import Detection
    from floodwall.detection.events import Event
    from floodwall.detection.exporters import ExporterSettings
    from floodwall.detection.policy import Policy
    from floodwall.detection.quiets import Quiets
    from floodwall.detection.watch import Watch
    from floodwall.monitoring.history import details
    from floodwall.monitoring.history.database import Database, StoreError
    from floodwall.sources.inputs import files_in
    from floodwall.sources.readers import readers_of
    from floodwall.sources.streams import STDIN
    from floodwall.support.output import writing_frames
    from floodwall.support.progress import say
    from floodwall.workspace.params import Params

    keep_freed_memory()
    workspace = Workspace.around(Path.cwd())
    all_params, root = (workspace.params, workspace.root) if workspace else (Params(), Path.cwd())
    params, told = all_params.detect, Counter[str]()
    if hook and not (params.hook or params.prefix_hook):
        raise InputError("params.yaml names no program under detect.hook. Add one, or leave out --hook.")
    if records == Path("-"):
        raise InputError("Standard output is for the events. Give --records a .csv or .parquet file.")
    baselines = baseline_file.load(workspace.baselines if workspace else None)
    watch = Watch(_judge(workspace, model), params.hold_seconds, Policy.of(params, root), baselines)
    if workspace:
        with closing(Database(workspace.history)) as database:
            try:
                watch.quiets = Quiets(details.dismissed(database))
            except StoreError as error:
                say(f"warning: dismissed alarms are not known. {error}")
    files, exporters = files_in(paths), ExporterSettings.of(all_params.exports, root)

    with ExitStack() as stack:
        readers = stack.enter_context(readers_of(files, all_params.dask.scheduler))
        detection = Detection(watch, exporters, files, reading, dates, readers=readers)
        act = None
        # Looking at last week's traffic, or trying a challenger, must not ban anybody.
        if workspace and (params.hook or params.prefix_hook) and (hook or (paths == [STDIN] and not model)):
            from floodwall.service.daemon.fleeting import calling_hooks

            act = stack.enter_context(calling_hooks(workspace, watch, on_any_traffic=hook))
        writer = stack.enter_context(writing_frames(records, files)) if records else None
        for found in detection.findings(verdicts=bool(writer)):
            if isinstance(found, Event):
                told[found.event] += 1
                told["start"] -= found.reason == "widened"
                if act:
                    act(found)
                print(found.as_json() if as_json else found, flush=True)
            elif writer:
                writer.write(found.frame().with_row_index("row", writer.rows))
    detection.require_all_read()
    where = " in detect.own_networks" if params.own_networks else ""
    caveat = ", in the part that could be read" if detection.left_out else ""
    notices = f" {_counted(told['notice'], 'notice')}." if told["notice"] else ""
    say(f"{_counted(told['start'], 'incident')}{where}{caveat}.{notices}")


def learn(paths: Inputs, reading: CaptureAs = None, dates: Dates = None) -> None:
    """Add ordinary traffic to the workspace's baselines, so that `detect` knows what is usual. Nothing is trained.

    Example: floodwall learn last-week/
    """
    from filelock import FileLock

    from floodwall.detection import baseline_file
    from floodwall.detection.detecting import Detection
    from floodwall.detection.events import Event
    from floodwall.detection.exporters import ExporterSettings
    from floodwall.detection.policy import Policy
    from floodwall.detection.rule import by_rule
    from floodwall.detection.watch import Watch
    from floodwall.sources.inputs import files_in
    from floodwall.sources.readers import readers_of
    from floodwall.support.progress import say

    workspace, files = Workspace.find(), files_in(paths)
    params, root = workspace.params, workspace.root
    workspace.state.mkdir(exist_ok=True)
    lock = FileLock(workspace.state / "baselines.lock")  # or one run's learning would replace another's
    with lock, readers_of(files, params.dask.scheduler) as readers:
        baselines = baseline_file.load(workspace.baselines)
        before, policy = baselines.clock, Policy.of(params.detect, root)
        watch = Watch(by_rule, params.detect.hold_seconds, policy, baselines, on_trust=True)
        detection = Detection(watch, ExporterSettings.of(params.exports, root), files, reading, dates, readers=readers)
        for found in detection.findings(verdicts=False):
            if isinstance(found, Event) and found.event == "start":
                say(f"This looks like a flood, and is now taken as usual: {str(found).splitlines()[0]}")
        detection.require_all_read()
        if baselines.clock == before:
            raise InputError("There is too little traffic to learn from: no half second has five packets.")
        baselines.settle()
        baseline_file.save(baselines, workspace.baselines)
    say(
        f"Learned {baselines.clock - before:,.0f} s of traffic. "
        f"{workspace.baselines.relative_to(root)} now holds {baselines.clock:,.0f} s."
    )
