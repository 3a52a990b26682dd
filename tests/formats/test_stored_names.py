"""The names in saved files and in JSON output. Names may be added; a change needs a migration."""

from dataclasses import dataclass

import pytest
from support.small_models import FOUR_LINES, train_model

import lmstudio
from lmstudio.core.serialization.stored_names import (
    create_instance,
    get_field_names,
    get_stored_type,
    serialized,
    to_serialized,
)

FORMAT = """
AdaptedModel: title vocabulary tokenizer markers unknown_is_word notes curves base ngram weighting;
AdaptiveConstants: horizon fading_scale fading_power topic_span topic_temper topic_prior;
AdaptiveModel: title vocabulary tokenizer markers unknown_is_word notes curves ngram class_models topics
    weighting constants;
BackoffBoard: text sentence position candidate order discount method lambda_ matrix draws seed;
BoardShown: board language exercise formula;
ClassModel: classes clues contexts followers probabilities weights;
Clue: distance classes;
Clustering: corpus model assignments pinned origin options stop_words convergence sweep validation edits
    starts structure passages passage_sources vectors subtopic_assignments moved_count added_count;
Convergence: traces best words outcome;
Corpus: name options sentences documents metadata files date_order cutting excluded_document_count conditions;
Curve: kind label places perplexities;
DocumentTokenizer: options definition;
DomainsBoard: text general held_out sentence position weight steps;
EmBoard: text topics lambda_ start steps;
Evaluation: log10 log10_known predictions unknown hits on trained_on perplexity_union characters
    base_perplexity;
Familiarity: words meaning medians spreads;
HiddenTopicBoard: table document draws length seed;
InterpolationBoard: text held_out sentence position weights steps buckets;
Item: id kind name subtitle value extras;
Level: starts words;
Meaning: encoder revision;
Mixture: title vocabulary tokenizer markers unknown_is_word notes curves models names weights unknown_share;
NetworkConfig: start_id end_id context_length;
NgramModel: title vocabulary tokenizer markers unknown_is_word notes curves tables form origin tallies rules
    continuation;
OneLambdaBoard: text held_out sentence position weight steps;
PretrainedModel: title vocabulary tokenizer markers unknown_is_word notes curves source config;
PretrainedSource: name title source revision download_size;
Project: items editor_text current boards;
Rule: discounts added added_per_follower lambdas bucket_edges bucket_key keeps_zeros;
RuleTokenizer: options;
Sentences: vocabulary tokens sentence_starts document_starts;
Slide: title setup formula reveal;
SubwordTokenizer: options definition;
Sweep: ks evidence;
Tables: trie probabilities weights vocabulary_size;
Tally: raw used dropped;
TokenOptions: tokens split keep_case keep_points;
Topic: id name given parent is_new is_edited;
TopicMixture: document_counts word_counts lambda_ vector_sums kappa;
TopicModel: name options vocabulary mixture topics forms meaning passage_words text_column
    skips_non_answers familiarity subtopics leaf_mixture;
TopicOptions: stop_words ignore min_count lambda_ seed encoder lemmas starts textbook start tolerance
    max_iterations whole_documents subtopics keep_names;
TopicWords: names probabilities;
Trace: name search_steps log_likelihood objective moved search;
Validation: labels confusion folds;
Vocabulary: words;
Weighting: overall factors;
WordForms: languages forms rows lemmas;
"""
EXPECTED_FIELDS = dict(entry.strip().split(": ") for entry in FORMAT.split(";")[:-1])


@pytest.mark.parametrize("type_name", EXPECTED_FIELDS)
def test_stored_type_keeps_its_field_names(type_name):
    # Names are declared by position, so their order is pinned too.
    expected = EXPECTED_FIELDS[type_name].split()
    assert [name for name in get_field_names(get_stored_type(type_name)) if name in expected] == expected


def test_explain_json_keeps_its_keys(command, tmp_path):
    path = tmp_path / "mixture.lmmodel"
    models = [train_model(FOUR_LINES, order, "absolute", form="backoff") for order in (2, 3)]
    lmstudio.export(lmstudio.mix(models, weights=[0.5, 0.5]).model, path)
    words = command("explain", path, "a b a", "--json").json["words"]
    part = words[2]["parts"][0]
    step = part["explanation"]["steps"][0]
    for actual, expected in (
        (words[2], "word context probability order form steps parts remarks"),
        (part, "name weight probability note explanation"),
        (step, "order context share weight probability listed context_listed count context_count followers"),
        (step, "raw_count raw_context_count continuation rare_dropped discounting leftover unseen_below"),
        (step, "summed likeliest_followers"),
        (
            words[0]["parts"][0]["explanation"]["steps"][0]["discounting"],
            "discount denominator lambda_ bucket adjustment",
        ),
        (step["likeliest_followers"][0], "word probability probability_below"),
    ):
        assert actual.keys() >= set(expected.split())


@serialized("first")
@dataclass
class Base:
    renamed_first: int


def test_serialized_names_are_independent_of_attribute_names():
    @serialized("second")
    @dataclass
    class Derived(Base):
        renamed_second: tuple

    assert to_serialized(Derived(1, (Base(2),))) == {"first": 1, "second": ({"first": 2},)}
    assert create_instance(Derived, {"second": (), "first": 1}) == Derived(1, ())


@pytest.mark.parametrize("field_names", ["", "first", "second third"])
def test_serialized_rejects_missing_duplicate_or_extra_names(field_names):
    @dataclass
    class Derived(Base):
        renamed_second: int

    with pytest.raises(TypeError, match="Derived needs 2 distinct serialized names"):
        serialized(field_names)(Derived)
