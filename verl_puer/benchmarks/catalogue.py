"""The paper's eleven sets. Nothing here reaches a run, but for the attributes that the `paper` preset enriches."""

from dataclasses import dataclass
from enum import StrEnum

from verl_puer.errors import ConfigError

_DEEPMATCHER = "https://pages.cs.wisc.edu/~anhai/data1/deepmatcher_data"
_DITTO = "https://raw.githubusercontent.com/megagonlabs/ditto/master/data/wdc"

# `download.checksum` of the copies that the docs' figures were measured on.
CHECKSUMS = {
    "abt-buy": "314bc15e0ba9db10",
    "amazon-google": "610c2a08cc9beca8",
    "dblp-acm": "62232a4fe1d26cb2",
    "dblp-scholar": "91492a5c3601f50d",
    "walmart-amazon": "22f45a326719c69f",
    "wdc-all": "60d790384df57a24",
    "wdc-cameras": "430aca60b63cba68",
    "wdc-computers": "f5d6cd61a8e4659b",
    "wdc-shoes": "c1cad3486a37433e",
    "wdc-watches": "5e76c4ed539bce05",
}


ENTITY_SETS = "fake-1000", "historical-50k", "cora", "music-20"


class KnownKind(StrEnum):
    RANDOM = "random"
    EASY = "easy"  # as a join would find them
    NONE = "none"


@dataclass(frozen=True)
class Benchmark:
    name: str
    url: str  # an archive of tables and splits, or a folder of labelled pairs
    paper: tuple[float, float, float]  # precision, recall and F1 in the paper's Table 1
    attributes: str  # the paper's Table 14
    blocking_k: int = 20  # the K of the paper's Table 13

    @property
    def has_tables(self) -> bool:
        """Whether the source is two whole tables. If not, they are rebuilt from pairs, and have no full gold list."""
        return self.url.endswith(".zip")


def find(name: str) -> Benchmark:
    if name not in BENCHMARKS:
        raise ConfigError(f"There is no benchmark {name!r}. Choose one of: {', '.join([*BENCHMARKS, *ENTITY_SETS])}.")
    return BENCHMARKS[name]


BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark(
            "amazon-google",
            f"{_DEEPMATCHER}/Structured/Amazon-Google/amazon_google_exp_data.zip",
            (84.83, 76.49, 80.45),
            "category,subcategory,platform,edition,type,modelno",
            3,
        ),
        Benchmark(
            "walmart-amazon",
            f"{_DEEPMATCHER}/Structured/Walmart-Amazon/walmart_amazon_exp_data.zip",
            (93.95, 88.60, 91.20),
            "subcategory,key-features,sku,color",
            2,
        ),
        Benchmark(
            "abt-buy",
            f"{_DEEPMATCHER}/Textual/Abt-Buy/abt_buy_exp_data.zip",
            (90.04, 87.86, 88.94),
            "category,sku,brand,modelno,key_features",
            1,
        ),
        Benchmark(
            "dblp-acm",
            f"{_DEEPMATCHER}/Structured/DBLP-ACM/dblp_acm_exp_data.zip",
            (95.47, 99.77, 97.57),
            "keywords",
            1,
        ),
        Benchmark(
            "dblp-scholar",
            f"{_DEEPMATCHER}/Structured/DBLP-GoogleScholar/dblp_scholar_exp_data.zip",
            (99.31, 94.85, 97.03),
            "keywords,research-area",
            6,
        ),
        Benchmark(
            "company",
            f"{_DEEPMATCHER}/Textual/Company/company_exp_data.zip",
            (98.56, 79.18, 87.82),
            "CompanyName,CompanyType,ShortDescription",
        ),
        Benchmark(
            "wdc-cameras",
            f"{_DITTO}/cameras",
            (93.20, 100.00, 96.48),
            "category,subcategory,brand,modelno,sku,key-features",
            8,
        ),
        Benchmark(
            "wdc-computers",
            f"{_DITTO}/computers",
            (98.67, 99.33, 99.00),
            "category,subcategory,brand,modelno,sku,edition",
            11,
        ),
        Benchmark(
            "wdc-shoes",
            f"{_DITTO}/shoes",
            (98.48, 88.13, 93.02),
            "category,sku,brand,modelno,colorway,type,edition",
            17,
        ),
        Benchmark(
            "wdc-watches",
            f"{_DITTO}/watches",
            (97.89, 85.03, 91.01),
            "brand,sku,gender,modelno,diameter,type,colorway,price",
            14,
        ),
        Benchmark(
            "wdc-all", f"{_DITTO}/all", (87.67, 95.57, 91.45), "category,subcategory,brand,modelno,key-features", 17
        ),
    )
}
