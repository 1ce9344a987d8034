"""The contract that every model meets, as checks that anyone can run. They need no pytest."""

from nextact.testing.checks import ContractError
from nextact.testing.forecasters import check_forecaster
from nextact.testing.planners import check_planner

__all__ = ["ContractError", "check_forecaster", "check_planner"]
