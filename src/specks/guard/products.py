"""A station's products, and how each gets a new model while the line runs.

A restart must change no model. So when a product runs another model than its file holds, because a
shadow was promoted or the file was refused, the store keeps a copy under that file's fingerprint.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from specks.errors import FileError, SpecksError, wrap_file_errors
from specks.files import fingerprint_of, write_atomically
from specks.guard.models import LoadedModel, ModelLoader
from specks.guard.settings import ProductSettings, StationCamera, StationSettings
from specks.progress import log
from specks.runtime.session import model_file, read_model

_WATCH_EVERY_S = 0.5
_PROMOTED, _REFUSED = "promoted", "refused"

Version = tuple[int, int, int] | None
_UNREAD: Version = 0, -1, 0  # No file has this version.


def _version(file: Path) -> Version:
    """This changes whenever the file does, and is None while there is no file."""
    with suppress(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


@dataclass(eq=False)
class Product:
    """Any thread may read this. An inspection reads `active` once, so it has one model."""

    number: int
    name: str
    cameras: list[StationCamera]
    threshold: float | None  # None leaves it to the model.
    file: Path
    active: LoadedModel
    shadow: LoadedModel | None = None
    refusals: dict[Path, str] = field(default_factory=dict)  # why each of its files was refused
    tried: set[str] = field(default_factory=set)  # SHA-256 of the models that it has had
    versions: dict[Path, Version] = field(default_factory=dict)  # of its files, when last read

    @property
    def error(self) -> str | None:
        """This says why its model file or its shadow file was refused, until that is settled."""
        return "\n".join(list(self.refusals.values())) or None

    @property
    def shadow_file(self) -> Path:
        return self.file.with_suffix(f".shadow{self.file.suffix}")


def _false_stops_promised(product: Product) -> str:
    if product.threshold:
        return "that is the station file's threshold, so no rate of false stops is promised"
    stops = product.active.inspector.detector.card.false_stops
    if not (stops and stops.frames):
        return "it was set on no good frames, so its rate of false stops is unknown"
    budget = f"its budget for false stops is {100 * stops.budget:.3g}% of good parts"
    if (supported := stops.supported[len(product.cameras) - 1]) <= stops.budget:
        return budget
    return f"{budget}, but its {stops.frames:,} good frames support only {100 * supported:.3g}%"


class Products:
    """Iterating gives each `Product`, and `products[number]` gives one or raises SpecksError.

    Any thread but the inspection loop's may call `load`, `promote` and `drop_shadow`. They return
    once the change is made, which may take seconds. If they raise SpecksError, nothing has changed,
    and the product's `error` has the message.
    """

    def __init__(self, settings: StationSettings, loader: ModelLoader) -> None:
        self._folder, self._loader, self._lock = (
            settings.store / "models",
            loader,
            threading.RLock(),
        )
        listed = sorted(settings.all_products, key=lambda product: product.number)
        self._products = {
            each.number: self._started(each, settings.cameras_for(each)) for each in listed
        }
        self.current = next(iter(self))  # The cameras are set for this one.

    def __iter__(self) -> Iterator[Product]:
        return iter(self._products.values())

    def __contains__(self, number: int) -> bool:
        return number in self._products

    def __getitem__(self, number: int) -> Product:
        if number not in self:
            raise SpecksError(f"the station file has no product {number}")
        return self._products[number]

    def _copy_for(self, number: int, reason: str, replaced: bytes) -> Path:
        return self._folder / str(number) / f"{reason}-{fingerprint_of(replaced)}.onnx"

    def _started(self, settings: ProductSettings, cameras: list[StationCamera]) -> Product:
        file, number, threshold = model_file(settings.model), settings.number, settings.threshold
        version, content = _version(file), read_model(file)[0]
        promoted, refused = (self._copy_for(number, why, content) for why in (_PROMOTED, _REFUSED))
        kept = next((path for path in (promoted, refused) if path.exists()), None)
        model = self._loader.load(
            *(read_model(kept) if kept else (content, file)), cameras, threshold
        )
        product = Product(number, settings.name, cameras, threshold, file, model)
        product.versions = {file: version, product.shadow_file: None}
        if kept == refused:
            product.refusals[file] = f"{file} was refused before the restart; load it to see why"
            log.warning("%s", product.error)
        self._activate(product, model)
        return product

    def _keep_copy(
        self, product: Product, reason: str, replaced: bytes, model: LoadedModel
    ) -> None:
        path = self._copy_for(product.number, reason, replaced)
        with wrap_file_errors(path, "cannot be written"):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, model.content)
        self._remove_copies(product, but=path)

    def _remove_copies(self, product: Product, but: Path | None = None) -> None:
        for path in set((self._folder / str(product.number)).glob("*.onnx")) - {but}:
            with wrap_file_errors(path, "cannot be removed"):
                path.unlink()

    def _activate(self, product: Product, model: LoadedModel) -> None:
        product.active = model
        product.tried.add(model.sha256)
        if product.shadow and product.shadow.sha256 == model.sha256:
            product.shadow = None
        log.info(
            "product %d runs %s (%.12s), stopping on a confidence of %g or more; %s",
            *(product.number, model.name, model.sha256, model.inspector.threshold),
            _false_stops_promised(product),
        )

    @contextmanager
    def _changing(self, number: int, *, of_shadow: bool) -> Iterator[Product]:
        product = self[number]
        file = product.shadow_file if of_shadow else product.file
        with self._lock:
            try:
                yield product
            except SpecksError as error:
                if product.refusals.get(file) != str(error):
                    log.warning("product %d keeps its models: %s", number, error)
                product.refusals[file] = str(error)
                raise
            product.refusals.pop(file, None)

    def _read(self, product: Product, file: Path) -> bytes:
        product.versions[file] = version = _version(file)
        content = read_model(file)[0]
        if _version(file) != version:
            raise FileError(file, "is still being written")
        return content

    def _checked(self, product: Product, content: bytes, file: Path) -> LoadedModel:
        model = self._loader.load(content, file, product.cameras, product.threshold)
        self._loader.require_fit(model, product.active, product.number, product.cameras)
        return model

    def _load_active(self, product: Product) -> None:
        content = self._read(product, product.file)
        try:
            model = self._checked(product, content, product.file)
            old, new = (each.inspector.detector.class_names for each in (product.active, model))
            is_rollback = self._copy_for(product.number, _PROMOTED, content).exists()
            lost = [name for name in old if name not in new]
            # It may be another product's model, which would pass those objects.
            if lost and not (is_rollback or model.sha256 in product.tried):
                advice = f"if that is right, run it as {product.shadow_file.name} first"
                raise FileError(product.file, f"lacks the classes {', '.join(lost)}; {advice}")
        except SpecksError:
            with suppress(FileError):  # The refusal is the error to report.
                self._keep_copy(product, _REFUSED, content, product.active)
            raise
        self._remove_copies(product)
        self._activate(product, model)

    def _load_shadow(self, product: Product) -> None:
        file = product.shadow_file
        model = self._checked(product, self._read(product, file), file)
        product.shadow = None if model.sha256 == product.active.sha256 else model
        product.tried.add(model.sha256)
        if product.shadow:
            log.info(
                "product %d has the shadow %s (%.12s)", product.number, model.name, model.sha256
            )

    def load(self, number: int, *, as_shadow: bool = False) -> None:
        """Loads and checks the product's `file`, which takes over between two inspections.

        `as_shadow` loads its `shadow_file`, whose results are only recorded.
        """
        with self._changing(number, of_shadow=as_shadow) as product:
            (self._load_shadow if as_shadow else self._load_active)(product)

    def promote(self, number: int) -> None:
        """The shadow takes over, also across restarts, until the model file is loaded again."""
        with self._changing(number, of_shadow=True) as product:
            if (shadow := product.shadow) is None:
                raise SpecksError(f"product {number} has no shadow model")
            self._keep_copy(product, _PROMOTED, self._read(product, product.file), shadow)
            self._activate(product, shadow)
            product.refusals.clear()

    def drop_shadow(self, number: int) -> None:
        """The shadow stops until its file changes or the station restarts."""
        with self._changing(number, of_shadow=True) as product:
            product.shadow = None

    def _follow(self, product: Product, file: Path, version: Version) -> None:
        with self._lock:
            if version == product.versions[file] or version != _version(file):
                return
            if version is None and file == product.shadow_file:
                product.versions[file] = None
                self.drop_shadow(product.number)
                return
            try:
                self.load(product.number, as_shadow=file == product.shadow_file)
            except SpecksError as error:
                # On Windows a copy or a virus scan locks the file, and its end changes no version.
                if isinstance(error.__cause__, PermissionError):
                    product.versions[file] = _UNREAD

    def watch(self, stop: threading.Event) -> None:
        """Loads each file that has changed, once it has stood still since the last look."""
        while not stop.is_set():
            seen = [(each, file, _version(file)) for each in self for file in list(each.versions)]
            if not stop.wait(_WATCH_EVERY_S):
                for product, file, version in seen:
                    self._follow(product, file, version)
