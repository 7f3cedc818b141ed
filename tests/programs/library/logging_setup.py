import logging
import sys
import warnings

logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s:%(lineno)d %(message)s")
log = logging.getLogger("job")
log.addHandler(logging.StreamHandler(sys.stdout))
log.addHandler(logging.FileHandler("job.log"))
log.debug("hidden")
log.info("found %d people", len(list_employees()))
with warnings.catch_warnings(record=True) as caught:
    warnings.warn("old format", DeprecationWarning, stacklevel=1)
log.warning("%s", caught[0].message)
print(open("job.log").read(), file=sys.stderr)
