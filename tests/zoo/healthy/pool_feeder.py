"""A parent feeds a backlog to one worker process, and has a second pool that is idle. The backlog comes after 40 s."""

import multiprocessing
import time

from work import burn

if __name__ == "__main__":
    with multiprocessing.Pool(1) as busy, multiprocessing.Pool(2):
        for _ in range(80):
            busy.apply(burn, [1])
            time.sleep(0.5)
        for _ in busy.imap(burn, [60] * 9999):
            print("done", flush=True)
