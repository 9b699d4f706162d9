"""Lends the S3 fixtures to this folder."""

from tests.execution.servers import bucket, s3_server  # noqa: F401
