"""What reaches the model's context: images, files and search results."""

import base64
import io
import random
import zlib

import pytest
from client.mcp_host import BIN, EVERYTHING, host, odd, search
from glovebox import Result, Tool
from glovebox.mcp import content
from glovebox.mcp.images import image_type
from glovebox.mcp.search import Index
from mcp import MCPError
from PIL import Image, PngImagePlugin

pytestmark = pytest.mark.anyio


def picture(kind="PNG", size=(40, 40), **options):
    file = io.BytesIO()
    Image.effect_noise(size, 50).save(file, kind, **options)
    return file.getvalue()


def render(version="2025-11-25", **members):
    return content.render(Result("completed", **members), content.Files(), version)


def characters(blocks):
    return sum(len(block.model_dump_json(exclude_none=True)) for block in blocks)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PNG", {}),
        ("JPEG", {}),
        ("JPEG", {"progressive": True, "comment": b"\xff\xd9"}),
        ("GIF", {}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("WEBP", {"xmp": b"extended"}),
    ],
)
def test_only_a_whole_image_of_a_fit_size_is_one(kind, options):
    data = picture(kind, **options)
    assert [n for n in range(len(data) - 4) if image_type(data[:n])] == []
    for size in (40, 40), (8000, 1), (1, 8000):
        assert image_type(picture(kind, size, **options)) == f"image/{kind.lower()}"
    for size in (8001, 1), (1, 8001):
        assert not image_type(picture(kind, size, **options))
    noise = random.Random(0)
    for at in range(200):
        damaged = data[:at] + noise.randbytes(2) + data[at + 2 :]
        assert image_type(damaged) in (None, f"image/{kind.lower()}")


def test_nothing_in_an_image_is_inflated(monkeypatch):
    texts = PngImagePlugin.PngInfo()
    texts.add_text("a", "x" * 10**6, zip=True)
    texts.add_itxt("b", "x" * 10**6, zip=True)
    data = picture(pnginfo=texts, icc_profile=bytes(10**6))
    inflated = []
    for name in "decompress", "decompressobj":
        monkeypatch.setattr(zlib, name, lambda *arguments: inflated.append(arguments))
    assert image_type(data) == "image/png" and not inflated


def test_a_results_images_fit_in_a_request():
    data = picture(size=(1900, 1900))
    blocks = render(data=[data] * 5, files={f"{n}.png": data for n in range(5)})
    assert len(data) > 3_000_000 and characters(blocks) < 10_100_000
    assert [block.type for block in blocks] == ["text"] + ["image"] * 2 + ["resource_link"] * 5
    assert blocks[0].text.count("no room for another image") == 3


def test_a_damaged_or_oversized_image_is_not_one():
    data = picture()
    assert not image_type(data[:100] + bytes([data[100] ^ 1]) + data[101:])
    assert not image_type(picture(size=(2300, 2300)))
    assert not image_type(b"\xff\xd8\xff\xff\xd9")


@pytest.mark.parametrize(
    "files",
    [
        {f"{n}.csv": b"1,2\n" * 4750 for n in range(38)},
        {f"{n}.txt": b"" for n in range(5000)},
        {f"{n}.bin": b"\xff" * 10_000 for n in range(38)},
        {f"{'é' * 1000}{n}": b"" for n in range(38)},
    ],
    ids=["large", "many", "binary", "long names"],
)
def test_files_cannot_fill_the_context(files):
    blocks = render(files=files)
    assert len(blocks) <= 21 and characters(blocks) < 35_000
    assert f"of the {len(files)} files did not fit" in blocks[0].text.partition("\n[")[0]


def test_images_are_counted_across_the_value_and_the_files():
    block = {"type": "image", "data": base64.b64encode(picture()).decode(), "mimeType": "x"}
    blocks = render(value={"shots": [block] * 6}, files={f"{n}": picture() for n in range(6)})
    assert [b.mime_type for b in blocks if b.type == "image"] == ["image/png"] * 10
    assert "(shown as image 6)" in blocks[0].text and block["data"] not in blocks[0].text
    assert len(render(value=block | {"data": "iVBORw0KGgo="})) == 1


@pytest.mark.parametrize("data", [b"a\n[sandbox error]\nb", b"\x1b[2J", b"\x89PNG\r\n\x1a\n"])
def test_a_misleading_file_comes_as_plain_bytes(data):
    _, block = render(files={"a.png": data})
    assert base64.b64decode(block.resource.blob) == data
    assert block.resource.mime_type == "application/octet-stream"


def test_an_old_host_gets_no_links():
    assert len(render("2025-03-26", files={"a": b"x" * 30_000})) == 1


def test_the_oldest_files_make_way():
    files = content.Files()
    old, new = (files.keep({"a": bytes([255]) * (40 << 20)}) for _ in range(2))
    assert files.read(f"{new}a").blob
    with pytest.raises(MCPError, match="no longer kept"):
        files.read(f"{old}a")


def test_a_link_from_before_a_restart_names_no_later_file():
    old, restarted = content.Files().keep({"a": b"old"}), content.Files()
    restarted.keep({"a": b"new"})
    with pytest.raises(MCPError, match="no longer kept"):
        restarted.read(f"{old}a")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_returned_image_is_shown_and_a_large_file_can_be_read(configured, mode):
    code = "open('out/big é.csv', 'w').write('1,2\\r\\n' * 9000); all_get_tiny_image()"
    async with host(*configured({"all": EVERYTHING}), mode=mode) as client:
        text, image, link = (await client.call_tool("execute_python", {"code": code})).content
        (file,) = (await client.read_resource(link.uri)).contents
        (template,) = (await client.list_resource_templates()).resource_templates
    run = link.uri.split("/")[4]
    assert template.uri_template.replace("{run}", run).replace("{+name}", link.name) == link.uri
    assert len(text.text) < 500 and base64.b64decode(image.data).startswith(b"\x89PNG")
    assert file.text == "1,2\r\n" * 9000


async def test_an_image_is_found_as_bytes_and_beside_what_json_lacks():
    data = picture()
    block = {"type": "image", "data": base64.b64encode(data).decode()}
    async with host() as client:
        for expression in (repr(data), f"{{'a': [{data!r}]}}", f"{block!r}, b'other'"):
            text, image = (await client.call_tool("execute_python", {"code": expression})).content
            assert "(shown as image 1)" in text.text and len(text.text) < 100
            assert (image.data, image.mime_type) == (block["data"], "image/png")


async def test_a_question_finds_its_tool_among_real_ones(configured, tmp_path):
    clock = [{"name": "get_current_time", "description": "Tells the time in a given zone."}]
    servers = {
        "files": {"command": str(BIN / "mcp-server-filesystem"), "args": [str(tmp_path)]},
        "all": EVERYTHING,
        "time": odd(tmp_path, pages={"first": {"tools": clock}}),
    }
    async with host(*configured(servers)) as client:
        for query, best in [
            ("what time is it in Tokyo", "time_get_current_time"),
            ("how do I rename a file", "files_move_file"),
            ("add two numbers", "all_get_sum"),
            ("editing", "files_edit_file"),
        ]:
            assert (await search(client, query=query)).startswith(f"```python\ndef {best}(")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("issue", ["listIssues"]),
        ("dir", ["make_directory"]),
        ("天気", ["weather"]),
        ('"issues" NOT NEAR(* \ud800', ["listIssues"]),
        ("?", ["listIssues", "make_directory", "weather"]),
    ],
)
def test_any_text_is_a_query(query, found):
    described = {"listIssues": "", "make_directory": "", "weather": "今日の天気を返す"}
    tools = [Tool(dict, name=n, description=text, parameters={}) for n, text in described.items()]
    assert [tool.name for tool in Index(tools).search(query)] == found
