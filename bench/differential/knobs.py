"""The choices from which a project is rendered. An edit gives one of them another value."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class Knobs:
    """A choice is drawn when it is first asked for, and then keeps its value.

    Risky options are likely to break the build, so only an edit takes them.
    """

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.values: dict[str, Any] = {}
        # How to draw the next value of each choice that was asked for.
        self.asked: dict[str, Callable[[Any], Any]] = {}

    def pick(self, name: str, *options: T, risky: Sequence[T] = ()) -> T:
        """An option that is given twice is twice as likely."""
        return self._ask(
            name, lambda: self.rng.choice(options), lambda _: self.rng.choice([*options, *risky])
        )

    def switch(self, name: str) -> bool:
        return self.pick(name, False, True)

    def number(self, name: str) -> int:
        """Always of three digits, so that an edit leaves the file's size alone."""
        return self._ask(name, self._number, lambda _: self._number())

    def maybe(self, name: str, chance: float = 0.5) -> int | None:
        """A number, or None for something that is absent."""
        return self._ask(
            name,
            lambda: self._number() if self.rng.random() < chance else None,
            lambda old: None if old and self.rng.random() < 0.6 else self._number(),
        )

    def order(self, name: str, *items: T) -> list[T]:
        def shuffled() -> list[T]:
            return self.rng.sample(items, len(items))

        return self._ask(name, shuffled, lambda _: shuffled())

    def some(self, name: str, pool: Sequence[T], most: int = 3) -> list[T]:
        """Members of the pool, which may repeat. An edit adds one, removes one or reorders them."""

        def edited(old: list[T]) -> list[T]:
            new = list(old)
            if len(new) > 1 and self.rng.random() < 0.3:
                self.rng.shuffle(new)
            elif len(new) == most or (new and self.rng.random() < 0.3):
                del new[self.rng.randrange(len(new))]
            else:
                new.insert(self.rng.randint(0, len(new)), self.rng.choice(pool))
            return new

        return self._ask(name, lambda: self.rng.choices(pool, k=self.rng.randrange(most)), edited)

    def turn(self, name: str) -> str:
        """Changes the choice, and says how."""
        old = self.values[name]
        while self.values[name] == old:
            self.values[name] = self.asked[name](old)
        return f"{name}: {old!r} -> {self.values[name]!r}"

    def _number(self) -> int:
        return self.rng.randrange(100, 1000)

    def _ask(self, name: str, first: Callable[[], T], following: Callable[[T], T]) -> T:
        if name not in self.values:
            self.values[name] = first()
        self.asked[name] = following
        value: T = self.values[name]
        return value
