"""Why a job is held, and what usually mends it."""

import re

from poolstream.core.ads import Ad
from poolstream.views.jobs.why.answer import Cause, Finding
from poolstream.views.jobs.why.attributes import number_of, shortened, text_of

_LONGEST_REASON = 600
_MEMORY = "Raise request_memory above what it used (condor_qedit JOB RequestMemory MB), then release it."
_DISK = "Raise request_disk above what it used (condor_qedit JOB RequestDisk KB), then release it."
_BY_POLICY = (3, 21, 26, 34)  # whose reason is in a site's or a user's own words
# By HoldReasonCode.
_MENDS = {
    (1,): "Someone held it on purpose; condor_release lets it go on.",
    (3,): "Its own periodic_hold or on_exit_hold fired. Mend what that tests for, or it will be held again.",
    (4,): "Renew the credential, such as the proxy or the token, then release it.",
    (5,): "One of its policy expressions is undefined. Correct that with condor_qedit, then release it.",
    (6,): "Check that the executable exists, is executable, and has a valid #! line with Unix line ends.",
    (7, 9): "Create the folder for its output and error files, or make it writable, then release it.",
    (8, 10): "Check that the file named by `input` exists and is readable, then release it.",
    (11, 18): "A file transfer broke off. That often passes, so release it.",
    (12,): "Check that the job makes each file in transfer_output_files and that the destination is writable "
    "and has room. A missing file often means that the program failed early.",
    (13,): "Check that the executable and each path or URL in transfer_input_files can be read, then release it.",
    (14,): "Restore its initial directory, or access to it, then release it.",
    (15,): "It was submitted with hold = true; condor_release lets it start.",
    (16,): "It goes on by itself once its input is spooled. If condor_submit was cut off, submit it again.",
    (19, 48): "One of the site's job hooks failed, which an admin must look into.",
    (20,): "It missed its deferral_time. Submit it with a later one, or a wider deferral_window.",
    (21,): "The execute host's policy stopped it. Keep the job within the limit that the reason names.",
    (22,): "Create the folder for its log file, or make it writable, then release it.",
    (23,): "The owner's account could not be used, which an admin must look into.",
    (25,): "Correct its cron_ settings, and submit it again.",
    (26,): "The schedd's SYSTEM_PERIODIC_HOLD fired. Keep the job within the limit that the reason names.",
    (27,): "The schedd's SYSTEM_PERIODIC_HOLD is undefined for it, which an admin must correct.",
    (32,): "Its input is over the limit. Send less, or fetch the large files by URL.",
    (33,): "Its output is over the limit. Send less back, or write the large files to a URL.",
    (34,): _MEMORY,
    (35, 45): "Check the container image's name, and that the execute hosts can fetch and run it.",
    (36,): "It could not write a checkpoint. Check its checkpoint files and their destination.",
    (43, 44): "Its pre or post script failed. Mend that, then release it.",
    (46,): "It ran past allowed_job_duration. Raise that, or split the work.",
    (47,): "It ran past allowed_execute_duration. Raise that, or split the work.",
}
_MEND_BY_CODE = {code: mend for codes, mend in _MENDS.items() for code in codes}
_OF_DISK = re.compile(r"\bdisk\b|RequestDisk|request_disk|DiskUsage", re.IGNORECASE)
_OF_MEMORY = re.compile(r"memory", re.IGNORECASE)


def _mend(code: int, reason: str) -> str:
    if code in _BY_POLICY:
        if _OF_MEMORY.search(reason):
            return _MEMORY
        if _OF_DISK.search(reason):
            return _DISK
    return _MEND_BY_CODE.get(code, "Mend what the reason names, then release it with condor_release.")


def hold_finding(job: Ad) -> Finding:
    reason = text_of(job, "HoldReason").strip()
    code = int(number_of(job, "HoldReasonCode") or 0)
    quoted = f'"{shortened(reason, _LONGEST_REASON)}"' if reason else "the reason's words are not known"
    return Finding(Cause.HELD, f"{quoted} (code {code})" if code else quoted, _mend(code, reason))
