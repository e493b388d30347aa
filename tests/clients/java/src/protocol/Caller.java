package protocol;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Calls a provider again and again, with no retry, and counts the answers. */
public final class Caller {
  private static final long INTERVAL_MS = 20;
  private static final int FAILURES_KEPT = 10;

  private final Map<String, Integer> answers = new TreeMap<>();
  private final List<String> failures = new ArrayList<>();

  /** Starts calling. Each provider answers with its own name. */
  public Caller(Callable<String> call) {
    Executors.newSingleThreadScheduledExecutor()
        .scheduleWithFixedDelay(() -> attempt(call), 0, INTERVAL_MS, TimeUnit.MILLISECONDS);
  }

  private void attempt(Callable<String> call) {
    try {
      String name = call.call();
      synchronized (this) {
        answers.merge(name, 1, Integer::sum);
      }
    } catch (Exception error) {
      synchronized (this) {
        if (failures.size() < FAILURES_KEPT) {
          failures.add(error.toString());
        }
      }
    }
  }

  /** Returns the answers since the last report, and the first failures since the start. */
  public synchronized Object report() {
    var report = Map.of("answers", Map.copyOf(answers), "failures", List.copyOf(failures));
    answers.clear();
    return report;
  }
}
