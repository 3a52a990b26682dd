"""The interfaces of language models, and the evaluation, sampling and mixing that apply to all of them."""
