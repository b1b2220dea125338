"""Whose fault an ending was. Few are known to be the agent's, and all the rest are errors."""

import re
from typing import NamedTuple

from loopscore.process import SIGNALLED, Exit
from loopscore.records import Cause

DOUBTFUL: tuple[Cause, ...] = ("machine", "network")  # the agent's own work can bring these about too
# For the CLIs whose events do not say that the context was full, or that the model refused.
AGENTS_OWN = re.compile(
    r"context_length_exceeded|max_prompt_tokens_exceeded|maximum context length|prompt is too long"
    r"|(exceeds|out of room in) the (model's |available )?context (window|size)|input token count.* exceeds"
    r"|content_filter|content_policy_violation|reason: max_output_tokens",
    re.I,
)
STATUS = r"(?:^|status|code|error|http)\W{0,4}"
# These choose the advice, and whether to wait or halt; never whether a run is scored.
# The first match wins: a provider may send "quota exceeded" with 403, and "overloaded" with 429.
SYMPTOMS: dict[Cause, str] = {
    "rate_limit": rf"{STATUS}(402|429)\b|rate.?limit|too many requests|quota|usage limit|credit balance"
    r"|resource.exhausted",
    "model": rf"{STATUS}404\b|model_?not_?found|(invalid|unknown|unsupported) model"
    r"|model\b.{0,80}\b(not (found|supported|available)|does not exist)",
    "login": rf"{STATUS}40[13]\b|unauthori[sz]ed|authenticat|api.?key|auth method|logged in"
    r"|\b(log|sign).?in\b|refresh token|missing environment variable",
    "outage": rf"{STATUS}(408|5\d\d)\b|overloaded|high demand|capacity|unavailable|ECONN|ENOTFOUND|EAI_AGAIN"
    r"|timed out|fetch failed|connect|network|error sending request|socket|failed to get response|stream",
}
FULL_DISK = re.compile(r"No space left on device|ENOSPC|Disk quota exceeded|database or disk is full", re.I)
NO_NETWORK = re.compile(
    r"\b(EAI_AGAIN|ENOTFOUND|ETIMEDOUT|ECONNRESET|ECONNREFUSED|E(NET|HOST)UNREACH)\b|UnknownHostException"
    r"|Temporary failure (in name resolution|resolving)"
    r"|(Could not|Couldn't|Failed to|Unable to) resolve (host|proxy)"
    r"|Name or service not known|nodename nor servname|no such host|dns error|Network is unreachable"
    r"|No route to host|(Connection|Read) timed out|Connection reset by peer|Failed to connect to"
    r"|Failed to establish a new connection|TLS handshake timeout|dial tcp|spurious network error"
    r"|tunnel (connection )?failed|tunneling socket|Could not transfer artifact"
    r"|\b(429|50[234])\W+(\w+ Error\W+)?(Too Many Requests|Bad Gateway"
    r"|Service Unavailable|Gateway Time-?out)",
    re.I,
)
LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|::1\b|0\.0\.0\.0")  # a server of the run's own


class Trouble(NamedTuple):
    cause: Cause
    message: str


def diagnose(message: str) -> Cause | None:
    """The outside cause that a CLI's error message points to."""
    return next((cause for cause, signs in SYMPTOMS.items() if re.search(signs, message, re.I)), None)


def mishap(ended: Exit, output: str) -> Trouble | None:
    """What a command that failed looks to have met, as the end of a sentence."""
    if ended.disk_was_full or FULL_DISK.search(output):
        return Trouble("machine", "met a full disk")
    if ended.code in SIGNALLED:
        return Trouble("machine", f"was killed by signal {ended.code - 128}")
    lines = (line for line in output.splitlines() if NO_NETWORK.search(line) and not LOOPBACK.search(line))
    line = next(lines, None)
    return Trouble("network", f"met a network failure ({line.strip()[:200]})") if line else None
