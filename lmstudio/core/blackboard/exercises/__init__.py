"""Homework from the boards: questions, seeded variants, and their pages."""
