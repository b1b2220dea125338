"""Point the real agent CLIs at the scripted model server, and at nothing else.

with serving([Shell("echo hi > a.txt"), Say("Done.")]) as server:
    agent = agent_block("codex", server)  # for a benchmark file's `agent:`
    env = environment(tmp_path / "home")  # for the process that runs the benchmark
"""

import contextlib
import ctypes
import fcntl
import os
import shutil
import socket
import struct
from pathlib import Path

import pytest
from model_server import ModelServer

CLIS = ("copilot", "gemini", "opencode", "claude", "codex")
BIN = Path(__file__).parents[1] / ".tools/clis/node_modules/.bin"
# Models that exist, for the tests in which a CLI acts by the name: its tools, prices and fallbacks.
MODELS = {"claude": "claude-sonnet-5-6", "gemini": "gemini-3.8-flash", "codex": "gpt-6.2-sol"}
KEY = "dummy-credential"
CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


def installed(program):
    if not (BIN / program).exists():
        message = f"{program} is missing: copy .ci/clis/package.json to .tools/clis and run npm install there"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    return str(BIN / program)


def environment(home):
    """Nothing of the user's: a fresh HOME, no keys, and a proxy that leads nowhere."""
    (home / ".cache").mkdir(parents=True, exist_ok=True)
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    proxies = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), "http://127.0.0.1:9")
    return {
        "HOME": str(home),
        "PATH": f"{BIN}:{node}:/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "NO_PROXY": "127.0.0.1,localhost",
        **proxies,
    }


def agent_block(cli, server):
    installed(cli)
    url = server.url
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": KEY}}
    blocks = {
        "copilot": {
            "model": "scripted",
            "env": {
                "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
                "COPILOT_PROVIDER_API_KEY": KEY,
                "COPILOT_OFFLINE": "true",
            },
        },
        "gemini": {
            "model": "scripted",
            "env": {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY},
            "config": {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
            },
        },
        "opencode": {
            "model": "local/scripted",
            "env": {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"},
            "config": {"provider": {"local": provider | {"models": {"scripted": {}}}}},
        },
        "claude": {
            "model": "scripted",
            "env": {
                "ANTHROPIC_BASE_URL": url,
                "ANTHROPIC_API_KEY": KEY,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            },
        },
        "codex": {
            "model": "scripted",
            "env": {"LOCAL_KEY": KEY},
            "config": {
                "model_provider": "local",
                "model_providers": {
                    "local": {"name": "local", "base_url": f"{url}/v1", "env_key": "LOCAL_KEY"}
                },
                "features": {"plugins": False},
                "analytics": {"enabled": False},
            },
        },
    }
    return {"type": cli, **blocks[cli]}


@contextlib.contextmanager
def serving(script, **settings):
    with loopback_only(), ModelServer(script, **settings) as server:
        yield server


@contextlib.contextmanager
def loopback_only():
    """Give this thread, and all that it starts, a network of its own. Only root on Linux may."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "unshare") or len(socket.if_nameindex()) == 1:
        yield
        return
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(CLONE_NEWNET):
            yield
            return
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            libc.setns(outside.fileno(), CLONE_NEWNET)
