"""The S3 store against a server that answers as S3 sometimes does."""

from contextlib import closing

import pytest
from botocore.exceptions import BotoCoreError
from werkzeug.wrappers import Response

from devstack.aws.credentials import aws_client
from devstack.loopback import LoopbackServer
from lambdas.stores.files import Files


def files_at(server):
    return Files(aws_client("s3", server.url), "documents", "work", 30)


def test_a_download_that_is_cut_short_is_not_taken_for_the_object():
    def answer(request):
        return Response(iter([b"x" * 20]), headers={"Content-Length": "50" if "cut" in request.path else "20"})

    with closing(LoopbackServer(answer)) as server:
        assert [len(files_at(server).get_work("whole", most)) for most in (10, 100)] == [10, 20]
        with pytest.raises(BotoCoreError):
            files_at(server).get_work("cut", 100)


def test_a_listing_goes_on_past_empty_pages():
    def answer(request):
        number = int(request.args.get("continuation-token", 0))
        empty = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{number + 1}</NextContinuationToken>"
        last = (
            "<IsTruncated>false</IsTruncated><Contents><Key>inbox/a</Key><ETag>e</ETag><Size>1</Size>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        )
        return Response(f"<ListBucketResult>{empty if number < 3 else last}</ListBucketResult>")

    with closing(LoopbackServer(answer)) as server:
        for found, has_more in (files_at(server).list_inbox(""), files_at(server).list_source("b", "inbox/", "")):
            assert ([file.key for file in found], has_more) == (["inbox/a"], False)
