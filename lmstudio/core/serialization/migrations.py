"""Migrate the objects of an older file to the current format, one version at a time.

Migrations use only stored type and field names, never Python names.
"""

from typing import Any, cast

import polars as pl

from lmstudio.core.serialization.stored_names import create_instance, get_stored_type

Fields = dict[str, Any]


def _migrate_version_1(type_name: str, fields: Fields) -> Fields:
    """Migrate `fields` to version 2. The values are literals, since the code's defaults may change."""
    match type_name:
        case "Corpus":
            new_columns = {
                "sheet": pl.String(),
                "sheets": pl.List(pl.String),
                "cell_types": pl.List(pl.String),
            }
            null_columns = [pl.lit(None, dtype).alias(column) for column, dtype in new_columns.items()]
            return fields | {"files": fields["files"].with_columns(null_columns)}
        case "Mixture":
            # Version 1 reserved no share for <unk>: it got as much as each word that a part lacked.
            return fields | {"unknown_share": None}
        case "AdaptiveModel":
            constants = {
                "horizon": 2048,
                "fading_scale": 40.0,
                "fading_power": 1.2,
                "topic_span": 50.0,
                "topic_temper": 0.35,
                "topic_prior": 0.1,
            }
            return fields | {
                "constants": create_instance(cast(type, get_stored_type("AdaptiveConstants")), constants)
            }
    return fields


def _migrate_version_2(type_name: str, fields: Fields) -> Fields:
    """Migrate `fields` to version 3."""
    match type_name:
        case "BackoffBoard":
            return fields | {"method": "absolute", "lambda_": "1/10", "matrix": False, "draws": 0, "seed": 0}
        case "BoardShown":
            return fields | {"formula": False}
        case "NgramModel" | "Mixture" | "AdaptiveModel":
            tokenizer: Any = create_instance(
                cast(type, get_stored_type("RuleTokenizer")), {"options": fields["options"]}
            )
            # `trained_on` held sentence hashes, from which the training sentences could be recovered.
            retained = {key: value for key, value in fields.items() if key not in ("options", "trained_on")}
            return retained | {"tokenizer": tokenizer}
        case "TopicOptions":
            return fields | {"subtopics": False, "keep_names": True}
        case "TopicModel":
            # `phrases` only served to generate names, which now come from the documents.
            return {key: value for key, value in fields.items() if key != "phrases"}
    return fields


_MIGRATIONS = (_migrate_version_1, _migrate_version_2)
# Types that occur only in older files. A migration removes every field that refers to one.
REMOVED_TYPES = ("Fingerprints", "Phrase")
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate_fields(type_name: str, fields: Fields, version: int) -> Fields:
    """Return the `fields` of a `type_name` object, converted from format `version` to the current one."""
    if version < 1:
        raise ValueError(f"invalid format version {version}")
    for migration in _MIGRATIONS[version - 1 :]:
        fields = migration(type_name, fields)
    return fields
