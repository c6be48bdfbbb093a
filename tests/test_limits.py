import pytest

from tests.past_limits import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_a_job_past_a_limit_is_refused(run, case):
    command, cause = case()
    result = run(*command.split())
    assert result.exit_code == 2
    assert cause in result.stderr
