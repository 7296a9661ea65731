"""What the simulation studies of the errors share: noise, and running their cells."""

import argparse
import itertools
import re
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from peers import HERE
from scipy import signal
from threadpoolctl import threadpool_limits
from tqdm import tqdm


def autoregression(rng, shape, rho):
    """Return stationary AR(1) series of unit variance, along the last axis."""
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks)


def _run_cell(work, options, cell):
    rng = np.random.default_rng([options.seed, zlib.crc32(str(cell).encode())])
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = work(*cell.values(), rng, options.samples)
    return [cell | row for row in rows]


def run(description, name, cells, work, samples):
    """Write the rows that ``work(*cell.values(), rng, samples)`` gives by cell."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--samples", type=int, default=samples)
    parser.add_argument("--seed", type=int, default=20270104)
    parser.add_argument("--jobs", type=int, help="processes; the default is one a core")
    parser.add_argument("--only", help="rerun the cells that match, and keep the rest")
    options, path = parser.parse_args(), HERE / "results" / f"{name}.csv"
    keys = list(cells[0])
    order = pd.DataFrame(cells)
    if options.only:
        cells = [c for c in cells if re.search(options.only, str([*c.values()]))]
    with ProcessPoolExecutor(options.jobs) as pool:
        found = pool.map(partial(_run_cell, work, options), cells)
        rows = list(tqdm(found, total=len(cells), disable=None))
    table = pd.DataFrame(itertools.chain.from_iterable(rows))
    print(table.round(3).to_string(index=False))
    if options.only and path.exists():
        earlier = pd.read_csv(path)
        redone = earlier.set_index(keys).index.isin(table.set_index(keys).index)
        table = pd.concat([earlier[~redone], table])
    order.merge(table).round(5).to_csv(path, index=False)
