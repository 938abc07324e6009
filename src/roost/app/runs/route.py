"""The way to the queue that takes a user's jobs, under the user's own identity."""

from roost import engine
from roost.app.context import Context
from roost.app.own_condor import with_account
from roost.app.runs.record import StoredRun
from roost.condor import submission
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.existing import SITE_CONFIG
from roost.errors import BatchUnavailable
from roost.places.listener import Listener
from roost.render.knob import Knob, config_text, text
from roost.state import write_file

_TOKEN_ADVICE = (
    "Put your own token in ~/.condor/tokens.d; the pool's admin makes one with `condor_token_create`."
)


def ensure_tools(context: Context | None, listener: Listener) -> engine.Engine:
    with listener.progress() as show:
        return engine.ensure(context.pool.htcondor.series if context and context.pool.local else None, show)


def choose_queue(context: Context, run: StoredRun, listener: Listener) -> None:
    """Notes in the run which schedd it goes to, where that is not on this machine."""
    if context.pool.local:
        return
    ensure_tools(context, listener)
    with Bindings(client_for(context, run)) as bindings:
        try:
            run.submission.queue = bindings.call(submission.remote_queue)
        except BatchUnavailable as error:
            raise BatchUnavailable(f"cannot reach pool {context.pool.name}: {error}", _TOKEN_ADVICE) from None


def client_for(context: Context, run: StoredRun) -> Client:
    pool = context.pool
    if pool.local:
        return context.client
    if pool.htcondor.collectors:
        assert context.client.config
        config = context.client.config.read_text()
    else:
        # Not the state directory's own configuration: its token is the controller's.
        knobs = [
            Knob("COLLECTOR_HOST", ", ".join(context.wiring.collectors)),
            Knob("UID_DOMAIN", pool.domain),
        ]
        config = f"include ifexist : {SITE_CONFIG}\n{config_text(knobs)}"
    if run.submission.queue:
        config += config_text([Knob("SCHEDD_HOST", text(run.submission.queue))])
    write_file(path := run.home / "client.conf", config)
    return with_account(Client(path, engine.find()))


def tool_environment(context: Context, client: Client) -> dict[str, str]:
    """DAGMan and its scripts get this, and find HTCondor's tools by it."""
    return {**client.environment(), **(context.tool_environment() if context.pool.local else {})}
