"""What AWS bills for a batch, at us-east-1's prices. docs/cost.md gives the method."""

from dataclasses import dataclass

# From `make bench-cost`: the functions, the queues, the table, S3's requests and its events.
USD_A_PAGE = 0.03 / 1000
EGRESS_USD_A_GB, ECR_USD_A_GB_MONTH = 0.09, 0.10
IMAGE_GB = 10
USD_A_PULL, USD_AN_IMAGE_MONTH = IMAGE_GB * EGRESS_USD_A_GB, IMAGE_GB * ECR_USD_A_GB_MONTH
# RunPod places about this many hosts beyond the workers, and they pull the image too.
SPARE_HOSTS = 2
_MONTH_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class AwsCost:
    pages: int
    bytes: float
    seconds: float
    workers: int
    warm_workers: int
    is_image_in_ecr: bool

    @property
    def pulls(self) -> int:
        """At most, since a host may still have the image from earlier work."""
        return max(0, self.workers + SPARE_HOSTS - self.warm_workers) if self.is_image_in_ecr and self.workers else 0

    @property
    def usd(self) -> float:
        storage = self.is_image_in_ecr * USD_AN_IMAGE_MONTH * self.seconds / _MONTH_SECONDS
        return self.pages * USD_A_PAGE + self.bytes / 1e9 * EGRESS_USD_A_GB + self.pulls * USD_A_PULL + storage

    def assumptions(self) -> list[str]:
        requests = f"AWS costs ${1000 * USD_A_PAGE:.3f} a thousand pages with S3's events, and ${EGRESS_USD_A_GB} a GB."
        if not self.is_image_in_ecr:
            return [requests, "The image is not in ECR, so its pulls are not counted."]
        return [
            requests,
            f"{self.pulls} hosts pull an image of {IMAGE_GB} GB from ECR, which is ${self.pulls * USD_A_PULL:.2f} of "
            "the AWS cost. A host that has it already pulls nothing.",
            f"ECR stores the image for ${USD_AN_IMAGE_MONTH:.2f} a month, counted for as long as the batch runs.",
        ]
