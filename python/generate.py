"""Writes the package's modules that follow from proto/. Every build from a clone runs it.

protoc's own modules refuse any protobuf that is older than that protoc. So it gives us only the
stub and the descriptors, and the module is written here, as protoc 3.21 would write it.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

PACKAGE = Path(__file__).resolve().parent / "src/drainq"
PROTOS = PACKAGE.parents[2] / "proto"
SOURCES = ("drainq/job.proto", "drainq/client.proto")
# Not the protocol's own, so that a program may also load the modules that it generates for itself.
PROTO_PACKAGE = "drainq._wire"
HEADER = "# Written by generate.py from proto/. Do not edit.\n# mypy: ignore-errors\n"

MESSAGES = """
from google.protobuf import descriptor_pool as _pool
from google.protobuf.internal import builder as _builder

DESCRIPTOR = _pool.Default().AddSerializedFile({descriptor!r})
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())
"""

ANSWERS = '''"""What a Client answers with. proto/drainq/client.proto explains the fields."""

from __future__ import annotations

from typing import Literal

from drainq._answer import Answer
'''
# All other bytes are text for people.
BINARY = ("payload", "payload_start", "output", "tag", "result", "result_start")
OWN_WORD = re.compile(r'(\w+) = \d+ \[\(json_word\) = "(\w+)"')  # See json.proto.
SCALARS = {
    FieldDescriptor.TYPE_BOOL: "bool",
    FieldDescriptor.TYPE_BYTES: "bytes",
    FieldDescriptor.TYPE_DOUBLE: "float",
    FieldDescriptor.TYPE_STRING: "str",
}


def protoc(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *arguments], cwd=PROTOS, check=True)


def compile_protos(folder: Path) -> tuple[FileDescriptorProto, str]:
    """The client's messages as one file, and the stub of its module."""
    descriptors = folder / "descriptors"
    protoc("-I.", f"--descriptor_set_out={descriptors}", *SOURCES)
    whole = FileDescriptorProto()
    for file in FileDescriptorSet.FromString(descriptors.read_bytes()).file:
        file.DiscardUnknownFields()  # The options of json.proto.
        text_format.Merge(str(file).replace(file.package, PROTO_PACKAGE), whole)
    whole.name = "drainq/_wire.proto"
    whole.ClearField("dependency")
    descriptors.write_bytes(FileDescriptorSet(file=[whole]).SerializeToString())
    protoc(f"--descriptor_set_in={descriptors}", f"--pyi_out={folder}", whole.name)
    return whole, (folder / "drainq/_wire_pb2.pyi").read_text(encoding="utf-8")


def answers_module(file: FileDescriptorProto) -> str:
    pool = DescriptorPool()
    pool.Add(file)
    # The answers that callers get are named …Report, or are held by one that is.
    reports = [message.name for message in file.message_type if message.name.endswith("Report")]
    messages = [pool.FindMessageTypeByName(f"{PROTO_PACKAGE}.{name}") for name in reports]
    enums = {}
    for message in messages:
        for field in message.fields:
            if field.enum_type:
                enums[field.enum_type] = None
            elif field.message_type not in (None, *messages) and field.name != "headers":
                messages.append(field.message_type)
    names = [each.name for each in (*enums, *messages)]
    assert len(names) == len(set(names)), "two nested types have one name"
    return "\n".join([ANSWERS, *map(enum_words, enums), *map(answer_class, messages)])


def words_of(enum: EnumDescriptor) -> dict[int, str | None]:
    """The same that JSON has."""
    own = dict(OWN_WORD.findall("".join((PROTOS / name).read_text("utf-8") for name in SOURCES)))
    prefix = f"{enum.name.lower()}_"
    words = {v.number: own.get(v.name, v.name).lower().removeprefix(prefix) for v in enum.values}
    return {n: None if word in ("none", "unspecified") else word for n, word in words.items()}


def enum_words(enum: EnumDescriptor) -> str:
    words = words_of(enum)
    distinct = [word for word in dict.fromkeys(words.values()) if word]
    return f"{enum.name} = Literal{distinct}\n_{enum.name} = {words}\n"


def answer_class(message: Descriptor) -> str:
    lines = [f"\nclass {message.name}(Answer):"]
    for field in message.fields:
        kind, value = reading(field)
        lines += ["    @property", f"    def {field.name}(self) -> {kind}:"]
        lines += [f"        return {value}\n"]
    return "\n".join(lines)


def reading(field: FieldDescriptor) -> tuple[str, str]:
    """A field's type in Python, and the expression that reads it."""
    source = f"self._message.{field.name}"
    kind, form = SCALARS.get(field.type, "int"), "{}"
    if field.name == "headers":
        return "dict[str, str]", f"{{h.name.decode(): h.value.decode() for h in {source}}}"
    if field.message_type:
        kind, form = field.message_type.name, field.message_type.name + "({})"
    elif enum := field.enum_type:  # A newer producer may know more words.
        kind, form = enum.name, f"_{enum.name}.get({{}}, 'unknown')"
        kind += " | None" if None in words_of(enum).values() else ""
    elif kind == "bytes" and field.name not in BINARY:
        kind, form = "str", "{}.decode(errors='replace')"
    if field.is_repeated:
        return f"list[{kind}]", f"[{form.format('each')} for each in {source}]"
    if field.has_presence and not field.message_type:
        is_set = f"self._message.HasField({field.name!r})"
        return f"{kind} | None", f"{form.format(source)} if {is_set} else None"
    return kind, form.format(source)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        file, stub = compile_protos(Path(folder))
    for name, text in (
        ("_wire.py", MESSAGES.format(descriptor=file.SerializeToString())),
        ("_wire.pyi", stub),
        ("answers.py", answers_module(file)),
    ):
        (PACKAGE / name).write_text(HEADER + text, encoding="utf-8")
