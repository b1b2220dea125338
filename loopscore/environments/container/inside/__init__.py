"""What runs inside a container. It uses the standard library alone, since only that is brought in."""

RUNTIME = "/.runtime"  # all that is added to an image
KIT, HATCH, LAYER = f"{RUNTIME}/kit", f"{RUNTIME}/hatch", f"{RUNTIME}/layer.tar"
BROUGHT, BIN, TEMPORARY = f"{RUNTIME}/host", f"{RUNTIME}/bin", f"{RUNTIME}/tmp"
# Files go in and out through the hatch. Among them are the container's changes, and the last command's log.
SAVED, LOG = "saved.tar", "last"
