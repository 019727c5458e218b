"""What a watched folder's rules ask for one slide."""

from pathlib import Path
from typing import NamedTuple, get_args

from stainsvc.base.errors import UsageError
from stainsvc.base.patterns import name_pattern
from stainsvc.service.config import Rule, WatchedFolder
from stainsvc.service.context import Service
from stainsvc.service.jobs.pinning import check_setting, freeze
from stainsvc.service.orders import Order, Request, StainName, order_of


class _Choice(NamedTuple):
    order: Order
    output: Path


class Routed(NamedTuple):
    request: Request
    fills_damage: bool
    """Whatever its stain."""


class Router:
    """Raises UsageError, naming the folder and the rule, unless every order could be submitted now."""

    def __init__(self, service: Service, folder: WatchedFolder, actor: str) -> None:
        self._service, self._actor, self._lab = service, actor, folder.lab
        subject = f"The watched folder {folder.path}"
        if folder.scanner and not folder.lab:
            raise UsageError(f"{subject}: a scanner belongs to a lab. Name the lab too.")
        self._usual = self._checked(subject, _Choice(order_of(folder), folder.output or service.config.output_folder))
        self._rules = [
            (
                rule,
                name_pattern((rule.name or "*").replace("\\", "/")),
                self._choice_of(f"{subject}, rule {number}", rule),
            )
            for number, rule in enumerate(folder.rules, 1)
        ]
        self.outputs = {self._usual.output, *(choice.output for _, _, choice in self._rules if choice)}

    def skips(self, path: str) -> bool:
        """Whether the slide at `path` in the folder is left out, whatever its stain."""
        return bool(self._rules) and not any(self._choices(path).values())

    def route(self, path: str) -> Routed:
        """For a slide that is not skipped, with the versions that its templates and models have now."""
        choices = self._choices(path)
        wanted = [choice for choice in choices.values() if choice]
        usual = max(wanted, key=wanted.count)
        route = freeze(self._service, *usual, self._actor, lab=self._lab)
        by_stain = {
            stain: choice and freeze(self._service, *choice, self._actor, lab=self._lab)
            for stain, choice in choices.items()
            if choice != usual
        }
        return Routed(Request(route=route, by_stain=by_stain), all(choice.order.fill_damage for choice in wanted))

    def _choices(self, path: str) -> dict[StainName, _Choice | None]:
        """For each stain that the slide may turn out to have. None skips it."""
        name = path.rpartition("/")[2]
        named = [(rule, choice) for rule, pattern, choice in self._rules if pattern.match(path) or pattern.match(name)]
        return {
            stain: next((choice for rule, choice in named if rule.stain in (None, stain)), self._usual)
            for stain in get_args(StainName)
        }

    def _choice_of(self, subject: str, rule: Rule) -> _Choice | None:
        if rule.skip:
            return None
        own = {name: getattr(rule, name) for name in rule.model_fields_set if name in Order.model_fields}
        order = self._usual.order.overridden(subject, own)
        return self._checked(subject, _Choice(order, rule.output or self._usual.output))

    def _checked(self, subject: str, choice: _Choice) -> _Choice:
        check_setting(self._service, subject, *choice, self._actor, self._lab)
        return choice
