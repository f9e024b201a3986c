"""Podman, Docker and Apple's container: detection, argv dialects and the calls we make."""
