"""Every number that tunes the model or the plan, with its unit and its reason.

"Replay" marks one that was set on recorded change histories. docs/results.md has what each mechanism is worth there.
"""

from datetime import timedelta

# ── evidence ── Wherever the question is the same, so is the answer. History and content use these too.
FEW = 3  # visits, pages, hashes or comparisons in a row: fewer may be an accident
MANY_PAGES = 5  # that do one thing together: more than a page's aliases, or a handful of dead links
ENOUGH = 10  # visits or pages, to judge a share by
SLACK = 0.1  # of a time or a count: a gap too small to matter
NEARLY = 1 - SLACK  # of a cycle, after which the next plan is on time: no schedule is exact
NOTABLE = 0.25  # a share that noise, a fetcher's deadline or its filter seldom explains
MOST = 0.8  # of a host's or a source's pages or fetches, for what they show to hold of it as a whole
FAR_OVER = 2  # times what is usual or allowed: no noise explains that
SIGMAS = 4  # beyond chance, for a test that is made of every host on every night
FIRST_PEERS = 2.0  # pages', fetches', sources' or returns' worth of a first belief, beside what the crawl shows
HALF_LIFE_DAYS = 30.0  # of what validators and sources have shown: servers and generators are replaced
USUAL_DAYS = timedelta(days=28)  # what has lasted this long is usual, and takes in each weekday four times
ACTIVITY_WINDOW = timedelta(days=3 * HALF_LIFE_DAYS)

# ── history ── A change to these needs a new STATE_VERSION.
MAX_VERSIONS = 12  # kept for a URL, with twice as many signals: twelve changes place a rate within a step of the grid
RECENT_VISITS = 10  # behind `ratio_304`, as in the rule of thumb
FLAP_VERSIONS = 4  # or visits, between a version and a quick return to it: an even A/B test makes 94% of them so
SCHEDULE_PERIODS = 1.5  # days or weeks that a page's kept versions must span, to show a daily or a weekly schedule
LONGEST_PAUSE = timedelta(days=3)  # that a Retry-After is kept: any longer is likelier a slip than a wish
IN_FLIGHT = timedelta(minutes=1)  # a fetch this soon after a failure was sent before it or is its retry

# ── answers ──
# The pace at which failures end, until the crawl shows its own. At 0.25, five in six are over a day after the first,
# one in six after the second day, and one in 400 after the hundredth. At 0.02 it is one in seven, at 0.005 one in 28.
FIRST_PACES = {"error": 0.25, "throttled": 0.5, "refused": 0.1, "redirected": 0.1, "missing": 0.02}
FIRST_PACES |= {"removed": 0.005, "forbidden": 0.005}
LEAST_CHANCE = 0.05  # of an answer, for a look to be bought even with money to spare
LONGEST_WAIT = timedelta(days=90)  # after which a look may be bought whatever its chance
REST_CYCLES = 7  # likewise for a source, which may have many pages to tell of
LONGEST_ABSENCE = timedelta(days=5)  # of a whole host, after which its pages are gone: a long weekend is shorter

# ── hosts ──
FINEST_BAND_CYCLES = 1 / 64  # bands of age double from this, so the last minutes weigh more than a busy morning
HEALTH_HALF_LIFE_CYCLES = 2  # of a fetch in its host's health
SICK_BELOW = 0.5  # health at which most of a host's visits are lost. Slowness alone takes it no lower
SLOW_MS = 5000  # slow by any standard
SEARCHED_URLS = 250_000  # whose versions are compared for stand-ins and sales: about 16 MB in all
UNSTEADY_MOVES = 50  # of a validator that has next to never held, after which it proves nothing
ENOUGH_CASES = 1.2  # of a validator's fault: faded, so two within about a month
USUAL_EMPTY_BYTES = 700.0  # headers in both directions, until a size is logged
USUAL_PAGE_BYTES, RENDERING_FACTOR = 50_000.0, 10  # likewise. A browser also loads scripts, styles and images
PRICE_HALF_LIFE_HOURS = 3  # of a page's last price in its group's mean, so that the last crawl's prices are the ones
MAX_REDIRECT_HOPS = 5  # the limit that RFC 2068 advised

# ── model ──
SAMPLE_URLS = 60_000  # that the fit rests on: about a second's work
SLOWEST_RATE, FASTEST_PER_CYCLE, RATE_STEP = 1 / 10_000, 50, 2.0  # the grid: past both ends, visits tell nothing
RATE_HALF_LIFE_DAYS = 365.0  # of a page's own evidence. Replay: 100 days gained nothing
HOST_PEERS, GROUP_PEERS = 6.0, 25.0  # pages' worth that a host borrows from the crawl, and a type from its host. Replay
SURE_HAZARD = 5.0  # changes that make a copy as good as surely stale: the worth of no copy, and the most of any moves
CLOCK_WEEKS = 26  # of daily paces, which covers the spans of all but the slowest pages
CLOCK_CHANGES = 20  # on fewer, a clock would explain away what a page's changes say of its rate
MAX_CLOCKS = 2_000  # for hosts, and as many for page types: 6 MB to send to each worker
PACE_DOUBT, WEEK_DOUBT = 0.2, 5.0  # changes' worth of belief that a day or an hour, or a weekday, is as usual. Replay
DAY_WORTH = 10.0  # the most changes' worth that one day tells of its weekday, so one release makes no rhythm. Replay
CLOCK_DAMPING = 0.05  # quiet days for each changed one: keeps the pace finite when every page changed
AHEAD_DAYS = 3.0  # over which the coming pace is averaged. Replay
YOUTH_DAYS, YOUTH_CHANGES = 15.0, 0.4  # the fading and the first guess of a new page's extra changes. Replay
YOUTH_DOUBT = 4.0  # changes' worth of belief that a host's young pages are like the crawl's. Replay
FIRST_CRAWL_DAYS = 3.0  # pages found this soon after a host's first are new only to the crawler
FIRST_ODDS = 2.0  # that a move is real, before any is checked: high enough that some get checked
MASS_SHARE = 0.6  # of a source's pages that move at once, as a build stamps them. Replay
CACHE_CHANCE, CACHE_DAYS = 0.05, 1 / 12  # that a fetch just after a change meets a cache, and how fast that fades
HONEST = 0.7  # the precision and the recall that a source needs for that verdict

# ── plan ──
PLANS_FOLLOWED = 14  # two weeks of nights give the audits enough visits
LONGEST_REVISIT = timedelta(days=365)  # shown as `revisit_hours`: the log seldom tells of longer
OVERSPEND = 1.05  # the most that a plan may cost if every fetch succeeds, over its budget
STEADY_SHARE = 0.5  # of an even spend is each cycle's, whatever the backlog or the lull; and of a cycle's, in a flood
USUAL_ARRIVALS = 0.02  # new URLs a day that any source may bring, so that each is read again
RECORD_RECALL = 0.5  # under which a listing is not the record: just below what is believed before any audit

# ── checks ── benchmarks/false_alarms.py measures them.
STALE_CYCLES, STALE_AT_LEAST = 2.5, timedelta(hours=1)  # with no fetch: two runs were missed, where one may be late
LARGE_HOST = 0.01  # of the URLs, from which a host's trouble is an error
OVERSPENT = 1.2  # times the budget: beyond redirects and big pages
JUMP_VISITS, JUMP_ANGLE = 30, 0.25  # in a day, to compare it; and a jump as from 10% to 29%, or from 50% to 74%

# ── hindsight ──
HINDSIGHT_URLS = 3_000  # of each tier and arm, which put its freshness within half a point
AUDIT_DOUBT = 8.0  # changes' worth of belief that the model's rates are right: about a third to either side
HINDSIGHT_CAUTION = 0.1  # of a plan's about a weekly rhythm: a plan bets on it, and hindsight only shares out changes
SHARED_TIMING = 0.3  # how far the changes of different pages fall early or late in their gaps together
TELLING_AUDITS = 100  # with fewer, a model that misses a change on one page in thirty may pass unnoticed
AS_FRESH = 0.005  # a schedule that is within this of another does as well: the last half point can double a bill

# ── content ── A change to any needs a new STATE_VERSION.
SHORT_CHARS, MOST_NUMBERS = 200, 6  # in a block whose numbers are followed one by one, as in a byline
LABEL_CHARS = 14  # beside its numbers, in a block that is only a label for them, as "3 hours ago" is
NEARBY_BLOCKS = 4  # within which a stock level stands by its price, and a price by the link of its tile
NOISE_WINDOW = 6  # comparisons: all but one of these, or a FEW in a row, is "nearly every"
NOISE_SHARE = 0.6  # of the pages that have a slot. One that differs at half of all fetches gets a fifth of them
MENU_SHARE = 0.25  # of a page's text, from which the links at one place are what it lists, not where else to go
ROUND = timedelta(days=1)  # pages that were fetched so shortly before an edit are taken to have been looked at for it
WALL_CHARS = 3000  # of text: a wall has little to say
WALL_ALIKE = 0.7  # of a wall's words are in the host's other replies, and as many are not in the page's past
WALL_GAP = timedelta(hours=1)  # between replies of one wall

# ── site ──
AT_ONCE = timedelta(minutes=30)  # two spellings that differ within this are two pages: one page seldom changes so soon
