"""Opens a checkpoint. It may come from a stranger, so everything read from it is checked."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from archsim.checkpoint.format import (
    FORMAT,
    MANIFEST,
    Call,
    Finding,
    HostBlock,
    HostStack,
    Manifest,
    Outcome,
    State,
)
from archsim.checkpoint.settings import migrate
from archsim.checkpoint.store import Damaged, Store, read_inside
from archsim.checkpoint.writer import seal
from archsim.config import load_config
from archsim.config.document import Document, parse_yaml
from archsim.config.plugins import held_back
from archsim.errors import ArchsimError

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from archsim.config import Config

MAX_MANIFEST_BYTES = 256 << 20


def is_checkpoint(path: str | Path) -> bool:
    return Path(path).is_dir() and (Path(path) / MANIFEST).exists()


@functools.cache
def _adapter(name: str) -> TypeAdapter[Any]:
    types: dict[str, Any] = {
        "call": Call,
        "outcome": Outcome,
        "state": State,
        "block": HostBlock,
        "finding": Finding,
        "stack": HostStack,
    }
    return TypeAdapter(types[name])


class Checkpoint:
    def __init__(self, path: str | Path, trust_plugins: bool = False) -> None:
        """Without `trust_plugins`, those that its `config` names refuse to be loaded."""
        self.path, self.store, self._trusts = Path(path), Store(Path(path)), trust_plugins
        if not is_checkpoint(path):
            raise ArchsimError(
                f"{path} is not a checkpoint: it has no {MANIFEST}; give a folder that --checkpoint made"
            )
        file = self.path / MANIFEST
        try:
            content = json.loads(read_inside(self.path, MANIFEST, MAX_MANIFEST_BYTES))
            if content["format"] > FORMAT:
                raise ArchsimError(
                    f"{path} has format {content['format']}, and needs archsim {content['archsim']} "
                    f"or later. This one reads format {FORMAT}"
                )
            self.digest: str = content.pop("digest")
            if self.digest != seal(content):
                raise Damaged(file, "its content does not match its digest")
            self.manifest = Manifest.model_validate(content)
            if any(region.rank > len(self.manifest.other_ranks) for region in self.manifest.regions):
                raise Damaged(file, "a region's rank has no log")
            counted = self.manifest.host.results if self.manifest.host else {}
            if counted.get("instructions") and counted.get("cycles") == 0:
                raise Damaged(file, "its host's cores ran instructions in no cycle")
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))[:80]
            raise Damaged(file, f"it is not a manifest, at {key!a}: {fault['msg']}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise Damaged(file, "it is not a manifest") from None

    @property
    def config(self) -> Config:
        """The one that it was saved under, in today's settings."""
        return self._migrated[0]

    @property
    def config_notes(self) -> list[str]:
        """Where `config` is not as it was saved."""
        return self._migrated[1]

    @functools.cached_property
    def _migrated(self) -> tuple[Config, list[str]]:
        name = self.manifest.config
        text = self.store.get(name).decode(errors="replace")
        document = parse_yaml(text, str(self.path / self.store.file_of(name)))
        try:
            config, notes = migrate(document, self.manifest.config_steps)
        except ArchsimError as error:
            raise ArchsimError(f"the config that is saved in {self.path} cannot be used: {error}") from None
        held = {} if self._trusts else held_back(config)
        return load_config(config, [Document(held)]) if held else config, notes

    def state(self, number: int) -> State:
        name = self.manifest.regions[number].state
        state: State | None = next(self._read("state", [name]), None)
        if state is None:
            raise Damaged(self.path / self.store.file_of(name), "it holds no state")
        return state

    def calls(self, chunks: Iterable[str]) -> Iterator[tuple[Any, ...]]:
        return self._read("call", chunks)

    def check_system(self, config: Config) -> None:
        if (gpus := self.manifest.gpus) > config.gpu.count:
            raise ArchsimError(
                f"{self.path} uses {gpus} GPUs of a node, but gpu.count is {config.gpu.count}. "
                "Only the program can divide its work anew, so run that"
            )

    def outcomes(self, rank: int = 0) -> Iterator[Outcome]:
        return self._read("outcome", self.manifest.logs[rank].outcomes)

    def findings(self, rank: int) -> Iterator[Finding]:
        return self._read("finding", self.manifest.logs[rank].redundant or ())

    def host_blocks(self) -> Iterator[HostBlock]:
        return self._read("block", self.manifest.host.blocks if self.manifest.host else ())

    def host_stacks(self) -> Iterator[HostStack]:
        return self._read("stack", self.manifest.host.stacks if self.manifest.host else ())

    def files(self, number: int) -> list[str]:
        """What timing one region needs, relative to the checkpoint."""
        manifest, state = self.manifest, self.state(number)
        region = manifest.regions[number]
        patches = [
            *state.callbacks.values(),
            *(call[1] for call in self.calls(region.calls) if call[0] == "patch"),
        ]
        allocations = [*state.allocations, *(saved for patch in patches for saved in patch.allocated)]
        names = {manifest.config, region.state, *region.calls}
        names.update(source for module in manifest.modules for source in module.sources)
        names.update(name for call in self.calls(region.calls) if call[0] == "trace" for name in call[3])
        for past in (state.past, *(warming.past for warming in state.other_gpus.values())):
            names.update(step for step in past or () if isinstance(step, str))
            names.update(step[1] for step in past or () if not isinstance(step, str) and len(step) == 2)
        names.update(name for saved in allocations for _, _, name in saved.extents)
        names.update(name for patch in patches for _, _, name in patch.written)
        return [MANIFEST, *map(self.store.file_of, sorted(names))]

    def verify(self, more: Iterable[str] = ()) -> int:
        """Reads every chunk that it names and `more`, and returns how many there are."""
        manifest = self.manifest
        names = {*more, manifest.config}
        names.update(source for module in manifest.modules for source in module.sources)
        names.update(name for module in manifest.modules for name in module.segments.values())
        if host := manifest.host:
            names.update(host.blocks, host.stacks, *(thread.trace for thread in host.threads))
        for log in manifest.logs:
            names.update(log.calls or (), log.outcomes, log.redundant or ())
            if sampling := log.sampling:
                names.update(sampling.members or (), sampling.kernels, sampling.estimates)
        names.update(Path(file).name for n in range(len(manifest.regions)) for file in self.files(n)[1:])
        for name in sorted(names):
            self.store.get(name)
        return len(names)

    def _read(self, kind: str, chunks: Iterable[str]) -> Iterator[Any]:
        read = _adapter(kind).validate_json
        read_again = functools.lru_cache(64)(read)
        for line, path in self.store.lines(chunks):
            try:
                yield read_again(line) if line.startswith(b'["launch"') else read(line)
            except ValidationError:
                raise Damaged(path, f"it holds something that is no {kind}") from None
