"""Whether an editor's buffer holds something that its file does not."""

from collections.abc import Mapping
from pathlib import Path

from loop_server.store.versions import MAX_TEXT_BYTES
from loop_server.tools.files.text import BOM, codec_of, with_lf
from loop_server.workspace import Workspace

NAMES_SHOWN = 10


def is_unsaved(path: Path, text: str) -> bool:
    """Editors hide a BOM, and may change line ends or add a last one."""
    content = _on_disk(path)
    return content is None or _plain(buffer_text(content)) != _plain(text)


def buffer_text(content: bytes) -> str:
    """A file as an editor shows it, without a BOM."""
    return content.decode(_editors_codec(content)).removeprefix(BOM)


def as_saved(text: str, content: bytes) -> bytes:
    """Return what an editor would write over that content. Raises UnicodeError if its encoding lacks a character."""
    codec = _editors_codec(content)
    bom = BOM if content.decode(codec).startswith(BOM) else ""
    return (bom + text.removeprefix(BOM)).encode(codec)


def fits_encoding(path: Path, text: str) -> bool:
    """Where it does not, an editor would save a stand-in for each character that the file's encoding lacks."""
    try:
        text.encode(_editors_codec(_on_disk(path) or b""))
    except UnicodeError:
        return False
    return True


def unsaved_note(buffers: Mapping[Path, str], workspace: Workspace) -> str:
    """For a command's result."""
    paths = [path for path, text in buffers.items() if path.is_relative_to(workspace.root) and is_unsaved(path, text)]
    names = ", ".join(map(workspace.show, paths[:NAMES_SHOWN]))
    return f"[Commands see the disk, which lacks the editor's unsaved changes to: {names}]" if paths else ""


def _on_disk(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_TEXT_BYTES else None
    except OSError:
        return None


def _editors_codec(content: bytes) -> str:
    """Neovim reads as Latin-1 whatever is not Unicode. A buffer that was read another way counts as unsaved."""
    try:
        content.decode(codec := codec_of(content, None))
    except UnicodeError:
        return "latin-1"
    return codec


def _plain(text: str) -> str:
    return with_lf(text).removeprefix(BOM).removesuffix("\n")
