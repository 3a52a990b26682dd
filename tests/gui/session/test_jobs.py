import threading

import pytest
from support.driver import run_until_cancelled

from lmstudio.core.errors import InputError, LimitError


def test_work_runs_on_worker_and_callbacks_on_gui_thread(app):
    received = []
    app.jobs.run(
        "Work",
        lambda _: threading.current_thread(),
        lambda thread: received.extend([thread, threading.current_thread()]),
    )
    app.wait_until_idle()
    assert received[0] is not threading.main_thread()
    assert received[1] is threading.main_thread()


def test_status_bar_shows_stage_and_cancels_newest_job(app, qtbot):
    events = []
    first = app.jobs.run("Reading", run_until_cancelled)
    app.jobs.run(
        "Training",
        run_until_cancelled,
        events.append,
        on_cancelled=lambda: events.append("cancelled"),
        on_end=lambda: events.append("end"),
    )
    status = app.window.status
    qtbot.waitUntil(lambda: status.activity.text() == "Training: waiting (and 1 more)")
    assert status.progress_bar.value() == status.progress_bar.maximum() // 2
    app.click("Cancel", wait=False)
    assert events == ["cancelled", "end"]
    assert app.jobs.get_visible_jobs() == [first]
    app.trigger("Cancel the Work")
    assert events == ["cancelled", "end"]
    assert not status.cancel_button.isVisible()


def test_job_supersedes_and_awaits_job_with_same_key(app):
    started, release, events = threading.Event(), threading.Event(), []

    def ignore_cancellation(_):
        started.set()
        release.wait()
        events.append("first returned")

    app.jobs.run(
        "Work", ignore_cancellation, events.append, on_end=lambda: events.append("first ended"), key="k"
    )
    started.wait()
    app.jobs.run("Work", lambda _: events.append("never started"), key="k")
    app.jobs.run("Work", lambda _: "third", events.append, key="k")
    release.set()
    app.wait_until_idle()
    assert events == ["first returned", "third"]


def test_exclusive_job_blocks_later_jobs(app):
    release, events = threading.Event(), []
    app.jobs.run("Loading", lambda _: (release.wait(), events.append("loaded")), exclusive=True)
    app.jobs.run("Reading", lambda _: events.append("read"))
    release.set()
    app.wait_until_idle()
    assert events == ["loaded", "read"]


def test_only_latest_partial_result_is_delivered(app, qtbot):
    received, reported = [], threading.Event()

    def work(progress):
        for number in range(1000):
            progress("Counting", None, number)
        reported.set()
        run_until_cancelled(progress)

    app.jobs.run("Work", work, on_partial=received.append)
    reported.wait()
    qtbot.waitUntil(lambda: bool(received))
    assert received == [999]


def test_removing_item_cancels_only_its_jobs(app):
    corpus = app.open_sample("hebrew")
    item_job, unrelated_job = (
        app.jobs.run("Tied", run_until_cancelled, items=[corpus.id]),
        app.jobs.run("Free", run_until_cancelled),
    )
    app.workspace.remove(corpus.id)
    assert item_job.cancelled
    assert not unrelated_job.cancelled


def test_quiet_job_is_hidden_from_status_bar(app):
    app.jobs.run("Scoring", run_until_cancelled, quiet=True)
    assert not app.get_action("Cancel the Work").isEnabled()
    assert not app.window.status.progress_bar.isVisible()


@pytest.mark.parametrize(
    ("raised", "expected_type"), [(InputError("a.txt: bad"), InputError), (MemoryError(), LimitError)]
)
def test_job_error_goes_to_callback_or_notice(app, raised, expected_type):
    def fail(_):
        raise raised

    errors = []
    app.window.notice.clear()
    app.jobs.run("Work", fail, on_error=errors.append)
    app.wait_until_idle()
    assert [type(error) for error in errors] == [expected_type]
    assert not app.window.notice.isVisible()
    app.jobs.run("Work", fail)
    app.wait_until_idle()
    assert app.window.notice.text() == str(errors[0])


def test_close_cancels_jobs_and_rejects_new_ones(app):
    events = []
    app.jobs.run("Work", run_until_cancelled, events.append, on_end=lambda: events.append("end"))
    assert app.window.close()
    app.jobs.run("Late", events.append)
    app.wait_until_idle()
    assert events == []
