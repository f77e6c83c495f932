"""Any GenICam camera, through harvesters and its maker's GenTL producer."""

import os
import re
import threading
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

from genicam.genapi import LogicalErrorException, is_available
from genicam.gentl import GenericException
from harvesters.core import DeviceInfo, Harvester
from numpy.typing import NDArray

from specks.sources.camera import CameraLost, FeatureCamera, GrabFailed
from specks.sources.frame import Frame

_PRODUCER_PATH = "GENICAM_GENTL64_PATH"
_ENUMERATING = threading.Lock()


@cache
def _harvester(producer: Path) -> Harvester:
    """A process may load a producer only once."""
    harvester = Harvester()
    harvester.add_file(str(producer), check_existence=True, check_validity=True)
    return harvester


def _rescan(harvester: Harvester) -> None:
    """Lists the producer's cameras afresh, and leaves the open ones alone."""
    if not harvester.image_acquirers:
        harvester.update()  # This also finds new interfaces, but it closes every open camera.
        return
    harvester.device_info_list.clear()
    for interface in harvester._ifaces:  # No public name lists an interface with no camera on it.
        with suppress(GenericException):  # The interface may have been unplugged too.
            interface.update_device_info_list(harvester.timeout_for_update)
            harvester.device_info_list.extend(
                DeviceInfo(module=info, parent=interface) for info in interface.device_info_list
            )


def _rows(image: Any) -> NDArray:
    """harvesters leaves each row's padding in. Unpacked along with the pixels, it spoils them."""
    length = round(image.width * image.num_components_per_pixel)
    is_packed = image.data_format.endswith(("p", "Packed"))
    return image.data.reshape(image.height, length if is_packed else -1)[:, :length]


class Driver(FeatureCamera):
    # harvesters unpacks 14p wrongly, and takes too few bytes for 10Packed.
    readable_formats = re.compile(
        r"(Mono|Bayer..)(8|1[026]|1[02]p|12Packed)|Mono14|(RGB|BGR)[aA]?(8|1[0246])(Packed)?"
    )
    acquirer: Any = None

    def _producers(self) -> list[Path]:
        if self.settings.producer:
            return [self.settings.producer.resolve()]
        folders = filter(None, os.environ.get(_PRODUCER_PATH, "").split(os.pathsep))
        if not (
            found := [file.resolve() for folder in folders for file in Path(folder).glob("*.cti")]
        ):
            raise CameraLost(
                self.source, f"needs its maker's .cti file in a folder on {_PRODUCER_PATH}"
            )
        return found

    def _create(self) -> Any:
        serial, found = self.source.partition(":")[2], []
        with _ENUMERATING:
            for producer in self._producers():
                _rescan(harvester := _harvester(producer))
                serials = [info.serial_number for info in harvester.device_info_list]
                if serial in serials:
                    self._open_acquirers = harvester.image_acquirers
                    return harvester.create(serials.index(serial))
                found += serials
        raise CameraLost(self.source, f"is not connected; found: {', '.join(found) or 'none'}")

    def feature(self, name: str) -> Any | None:
        with suppress(LogicalErrorException):
            if is_available(node := self.acquirer.remote_device.node_map.get_node(name)):
                return node
        return None

    def _read(self, node: Any) -> str:
        return node.to_string()

    def _assign(self, node: Any, value: object) -> None:
        node.value = value

    def open(self, *, on_request: bool) -> None:
        with self.failing_as(CameraLost, "cannot be opened"):
            self.acquirer, self._on_request = self._create(), on_request
            self.configure(on_request=on_request)
            self._has_trigger = self.feature("TriggerMode") is not None
            if self._has_trigger or not on_request:
                self.acquirer.start()

    def check(self) -> None:
        with self.failing_as(CameraLost, "was disconnected"):
            if not self.acquirer.is_valid():
                raise CameraLost(self.source, "was disconnected")
            self.acquirer.remote_device.node_map.Width.get_value(False, True)  # past the cache

    def _fetch(self, timeout_s: float) -> Frame:
        try:
            if (buffer := self.acquirer.try_fetch(timeout=timeout_s)) is None:
                raise GrabFailed(self.source, f"gave no whole frame in {timeout_s:g} s")
            with buffer:
                image = buffer.payload.components[0]
                return self.frame_of(_rows(image), image.width, image.height, image.data_format)
        except ValueError as error:  # The bytes do not make whole rows.
            rows = "rows that are padded or end mid-byte"
            raise self.unreadable(f"{self.pixel_format} in {rows}") from error

    def grab(self, timeout_s: float) -> Frame:
        with self.failing_as(GrabFailed, "gave no frame"):
            if not self._on_request:
                return self._fetch(timeout_s)
            if self._has_trigger:
                while stale := self.acquirer.try_fetch(timeout=0.001):
                    stale.queue()
                self.acquirer.remote_device.node_map.TriggerSoftware.execute()
                return self._fetch(timeout_s)
            self.acquirer.start()  # with no trigger, only a stopped camera queues nothing
            try:
                return self._fetch(timeout_s)
            finally:
                self.acquirer.stop()

    def close(self) -> None:
        acquirer, self.acquirer = self.acquirer, None
        if acquirer is not None:
            # Leaving its context destroys an acquirer for good. If the camera is unplugged, that
            # may fail halfway and leave the device open.
            with suppress(Exception), closing(acquirer.device.module), acquirer:
                self._open_acquirers.remove(acquirer)
