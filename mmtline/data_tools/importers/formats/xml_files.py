"""Parsing XML label files safely."""

import io
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_bytes

MAX_DEPTH = 100


def read_xml(path: Path) -> Element:
    """Return the root element, with tags in lower case and without namespaces."""
    content = read_bytes(path).lstrip()
    depth = 0
    try:
        events = ElementTree.iterparse(io.BytesIO(content), ("start", "end"))
        for event, element in events:
            depth += 1 if event == "start" else -1
            element.tag = element.tag.rpartition("}")[2].lower()
            if depth > MAX_DEPTH:
                raise MmtlineError(f"{path} nests deeper than the limit of {MAX_DEPTH} elements. Remove it.")
    except DefusedXmlException as error:
        raise MmtlineError(f"{path} defines XML entities, which mmtline refuses. Export it without them.") from error
    except SyntaxError as error:
        raise MmtlineError(
            f"{path} is not valid XML ({error}). Export it again. If it is GBK text, the default of Chinese Windows, "
            "convert it with `iconv -f GBK -t UTF-8`."
        ) from error
    except (ValueError, LookupError) as error:
        declaration = re.search(rb"encoding\s*=\s*[\"']([\w.-]+)", content[:200])
        encoding = declaration[1].decode() if declaration else "GBK"
        raise MmtlineError(
            f"{path} declares the encoding {encoding}, which the XML parser cannot read. Convert it with "
            f'`iconv -f {encoding} -t UTF-8` (GBK includes GB2312), and change its declaration to encoding="UTF-8".'
        ) from error
    return events.root


def get_text(element: Element, path: str) -> str:
    """Return the stripped text of the descendant at `path`, or "" if there is none."""
    return (element.findtext(path) or "").strip()
