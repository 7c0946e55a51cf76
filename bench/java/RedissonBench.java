import module java.base;
import module java.management;

import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RPermitExpirableSemaphore;
import org.redisson.api.RReadWriteLock;
import org.redisson.api.RSemaphore;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * Runs passes of Redisson's locks for the benchmark, until its input ends. A pass is this exchange of lines, with times in ns:
 *
 * <pre>
 * in:  KIND ASYNC CLIENTS CALLERS ROOM HELD ADDRESS POOL NETTY_THREADS LEASE   (0 keeps Redisson's default)
 * in:  for each caller its steps, each "s" (shared) or "x" (exclusive) and its names, joined by commas
 * out: ready
 * in:  LENGTH OVERTIME
 * out: OVERLAPPED COMPILING
 * out: for each caller, IN_TIME PARTLY FAILURES and the time of each call
 * </pre>
 */
public class RedissonBench {
    /** Redisson's watchdog renews locks but not permits, so these get the lease that Redlatch has. */
    static final long PERMIT_SECONDS = 10;

    /** Clients last from pass to pass, with their connections, as in a service. */
    static final Map<String, RedissonClient> clients = new HashMap<>();
    static final AtomicLong owners = new AtomicLong();

    public static void main(String[] args) {
        try {
            BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
            for (String line; (line = in.readLine()) != null; ) {
                new Pass(line.split(" ")).run(in);
            }
        } catch (Throwable e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0); // Redisson's threads would keep the process alive
    }

    static RedissonClient connect(String address, int pool, int nettyThreads) {
        Config config = new Config();
        var server = config.useSingleServer().setAddress("redis://" + address);
        if (pool > 0) {
            server.setConnectionPoolSize(pool).setConnectionMinimumIdleSize(pool);
        }
        if (nettyThreads > 0) {
            config.setNettyThreads(nettyThreads);
        }
        return Redisson.create(config);
    }

    /** Takes something, runs work, and releases it: on the caller's thread, or through the asynchronous API. */
    interface Section {
        void run(Runnable work) throws InterruptedException;

        CompletionStage<Void> runAsync(long owner, Runnable work);
    }

    /** Without a lease, the watchdog renews the lock. */
    record Locked(RLock lock, long lease) implements Section {
        public void run(Runnable work) {
            if (lease > 0) {
                lock.lock(lease, TimeUnit.NANOSECONDS);
            } else {
                lock.lock();
            }
            work.run();
            lock.unlock();
        }

        public CompletionStage<Void> runAsync(long owner, Runnable work) {
            var locked = lease > 0 ? lock.lockAsync(lease, TimeUnit.NANOSECONDS, owner) : lock.lockAsync(owner);
            return locked.thenRun(work).thenCompose(done -> lock.unlockAsync(owner));
        }
    }

    record LeasedPermit(RPermitExpirableSemaphore semaphore) implements Section {
        public void run(Runnable work) throws InterruptedException {
            String permit = semaphore.acquire(PERMIT_SECONDS, TimeUnit.SECONDS);
            work.run();
            semaphore.release(permit);
        }

        public CompletionStage<Void> runAsync(long owner, Runnable work) {
            return semaphore.acquireAsync(PERMIT_SECONDS, TimeUnit.SECONDS).thenCompose(permit -> {
                work.run();
                return semaphore.releaseAsync(permit);
            });
        }
    }

    record Permit(RSemaphore semaphore) implements Section {
        public void run(Runnable work) throws InterruptedException {
            semaphore.acquire();
            work.run();
            semaphore.release();
        }

        public CompletionStage<Void> runAsync(long owner, Runnable work) {
            return semaphore.acquireAsync().thenRun(work).thenCompose(done -> semaphore.releaseAsync());
        }
    }

    record Step(Section section, Runnable work) {}

    static final class Pass {
        final String kind, address;
        final boolean async;
        final int clientCount, callerCount, room, pool, nettyThreads;
        final long held, lease;
        final Map<String, AtomicInteger> insides = new HashMap<>();
        final Set<String> filled = new HashSet<>(); // semaphores that have their permits
        final CompletableFuture<Void> started = new CompletableFuture<>(); // a latch would have each thread wake the next
        final CountDownLatch finished;
        volatile long end;
        volatile boolean overlapped;

        Pass(String[] words) {
            kind = words[0];
            async = Boolean.parseBoolean(words[1]);
            clientCount = Integer.parseInt(words[2]);
            callerCount = Integer.parseInt(words[3]);
            room = Integer.parseInt(words[4]);
            held = Long.parseLong(words[5]);
            address = words[6];
            pool = Integer.parseInt(words[7]);
            nettyThreads = Integer.parseInt(words[8]);
            lease = Long.parseLong(words[9]);
            finished = new CountDownLatch(callerCount);
        }

        void run(BufferedReader in) throws IOException, InterruptedException {
            List<Caller> callers = new ArrayList<>();
            for (int i = 0; i < callerCount; i++) {
                RedissonClient client = clients.computeIfAbsent(address + " " + pool + " " + nettyThreads + " " + i % clientCount,
                        key -> connect(address, pool, nettyThreads));
                Map<String, Step> known = new HashMap<>();
                Caller caller = new Caller(Arrays.stream(in.readLine().split(" "))
                        .map(text -> known.computeIfAbsent(text, same -> step(client, text))).toArray(Step[]::new));
                callers.add(caller);
                if (!async) {
                    new Thread(caller::loop).start();
                }
            }
            System.out.println("ready");

            long[] times = Arrays.stream(in.readLine().split(" ")).mapToLong(Long::parseLong).toArray();
            long compiling = compiling();
            end = System.nanoTime() + times[0];
            started.complete(null);
            if (async) {
                callers.forEach(Caller::chain);
            }
            boolean allReturned = finished.await(end + times[1] - System.nanoTime(), TimeUnit.NANOSECONDS);
            StringBuilder report = new StringBuilder(overlapped + " " + (compiling() - compiling));
            callers.forEach(caller -> caller.report(report.append('\n')));
            if (!allReturned) { // nothing of this pass may run on into another's turn
                clients.values().forEach(RedissonClient::shutdown);
                clients.clear();
            }
            System.out.println(report);
        }

        static long compiling() {
            return TimeUnit.MILLISECONDS.toNanos(ManagementFactory.getCompilationMXBean().getTotalCompilationTime());
        }

        Step step(RedissonClient client, String text) {
            List<String> words = List.of(text.split(",")), names = words.subList(1, words.size());
            boolean shared = words.get(0).equals("s");
            int weight = shared ? 1 : room;
            AtomicInteger inside = insides.computeIfAbsent(names.get(0), name -> new AtomicInteger());
            return new Step(section(client, names, shared), () -> {
                if (inside.addAndGet(weight) > room) {
                    overlapped = true;
                }
                if (held > 0) {
                    for (long start = System.nanoTime(); System.nanoTime() - start < held; ) {}
                }
                inside.addAndGet(-weight);
            });
        }

        Section section(RedissonClient client, List<String> names, boolean shared) {
            String name = names.get(0);
            return switch (kind) {
                case "RLock" -> new Locked(client.getLock(name), lease);
                case "FairLock" -> new Locked(client.getFairLock(name), lease);
                case "RReadWriteLock" -> {
                    RReadWriteLock both = client.getReadWriteLock(name);
                    yield new Locked(shared ? both.readLock() : both.writeLock(), lease);
                }
                case "MultiLock" -> new Locked(client.getMultiLock(names.stream().map(client::getLock).toArray(RLock[]::new)), lease);
                case "FasterMultiLock" -> new Locked(client.getMultiLock("orders", new ArrayList<Object>(names)), lease);
                case "RPermitExpirableSemaphore" -> {
                    RPermitExpirableSemaphore semaphore = client.getPermitExpirableSemaphore(name);
                    if (filled.add(name)) {
                        semaphore.trySetPermits(room);
                    }
                    yield new LeasedPermit(semaphore);
                }
                case "RSemaphore" -> {
                    RSemaphore semaphore = client.getSemaphore(name);
                    if (filled.add(name)) {
                        semaphore.trySetPermits(room);
                    }
                    yield new Permit(semaphore);
                }
                default -> throw new IllegalArgumentException("no such kind of lock: " + kind);
            };
        }

        /** Repeats its steps, one call at a time, and counts as a worker of the Go side does. */
        final class Caller {
            final Step[] steps;
            final long owner = owners.incrementAndGet();
            final LongStream.Builder times = LongStream.builder();
            int calls, inTime, failures;
            double partly;
            long start;
            boolean done;

            Caller(Step[] steps) {
                this.steps = steps;
            }

            void loop() {
                started.join();
                for (boolean again = true; again; ) {
                    Step step = begin();
                    try {
                        step.section.run(step.work);
                        again = finish(true);
                    } catch (RuntimeException | InterruptedException e) {
                        again = finish(false);
                    }
                }
            }

            void chain() {
                Step step = begin();
                step.section.runAsync(owner, step.work).whenComplete((nothing, error) -> {
                    if (finish(error == null)) {
                        chain();
                    }
                });
            }

            synchronized Step begin() {
                if (calls == 0) {
                    start = System.nanoTime();
                }
                return steps[calls++ % steps.length];
            }

            /** Counts a call, and returns whether there is time for another. */
            synchronized boolean finish(boolean succeeded) {
                if (done) {
                    return false;
                }
                long now = System.nanoTime();
                times.add(now - start);
                done = now - end >= 0;
                if (!succeeded) {
                    failures++;
                } else if (!done) {
                    inTime++;
                } else if (end - start > 0) {
                    partly = (double) (end - start) / (now - start);
                }
                start = now;
                if (done) {
                    finished.countDown();
                }
                return !done;
            }

            synchronized void report(StringBuilder out) {
                finish(false); // a call that is still waiting has failed
                out.append(inTime).append(' ').append(partly).append(' ').append(failures);
                times.build().forEach(time -> out.append(' ').append(time));
            }
        }
    }
}
