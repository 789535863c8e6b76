"""Writes the package's modules that follow from proto/. Every build from a clone runs it.

protoc's own modules refuse any protobuf that is older than that protoc. So it gives us only the
stubs and the descriptors, and the modules are written here, as protoc 3.21 would write them.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

SOURCES = Path(__file__).resolve().parent / "src"
PROTOS = SOURCES.parents[1] / "proto"
HEADER = "# Written by generate.py from proto/. Do not edit.\n# mypy: ignore-errors\n"

MESSAGES = """
from google.protobuf import descriptor_pool as _pool
from google.protobuf.internal import builder as _builder
{imports}
DESCRIPTOR = _pool.Default().AddSerializedFile({descriptor!r})
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())
"""


def compile_protos() -> list[FileDescriptorProto]:
    """Writes the stubs, and returns the client's files, each after those that it imports."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "descriptors")
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--pyi_out={SOURCES}"]
        protoc += ["--include_imports", f"--descriptor_set_out={output}"]
        subprocess.run([*protoc, "drainq/client.proto", "drainq/job.proto"], cwd=PROTOS, check=True)
        return list(FileDescriptorSet.FromString(output.read_bytes()).file)


def module_of(proto: str) -> str:
    return proto.removesuffix(".proto").replace("/", ".") + "_pb2"


def messages_module(file: FileDescriptorProto) -> str:
    imports = "".join(f"import {module_of(each)} as _\n" for each in file.dependency)
    return MESSAGES.format(imports=imports, descriptor=file.SerializeToString())


def write(module: str, text: str) -> None:
    (SOURCES / f"{module.replace('.', '/')}.py").write_text(HEADER + text, encoding="utf-8")


if __name__ == "__main__":
    files = compile_protos()
    for file in files:
        if file.name.startswith("drainq/"):
            write(module_of(file.name), messages_module(file))
