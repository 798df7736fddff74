import contextlib
import pickle
from unittest.mock import MagicMock

import pytest

from minicluster.rpc.umbilical_pb2 import Assignment
from task_runtime.attempt import Attempt


def test_a_handlers_error_is_known_before_the_processor_can_end():
    attempt = Attempt(Assignment(), MagicMock(edge_inputs=0), MagicMock(), MagicMock(), MagicMock())
    error, known_at_release = ValueError("bad event"), []

    @contextlib.contextmanager
    def lock():
        try:
            yield
        finally:
            known_at_release.append(attempt._event_error)

    attempt._events_lock, attempt._handle_events = lock(), MagicMock(side_effect=error)
    with pytest.raises(ValueError, match="bad event"):
        attempt.deliver_event(pickle.dumps("event"))
    assert known_at_release == [error]
