"""What `why` and `check` compare a job with."""

from roost.app.context import Context
from roost.doctor.sandbox.user_side import UserSide
from roost.this_machine.node import job_variables


def user_side(context: Context | None) -> UserSide:
    return UserSide(from_nodes=job_variables(context.state) if context and context.pool.local else {})
