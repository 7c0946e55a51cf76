import module java.base;

import org.redisson.Redisson;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * The Java side of java_test.go. Each line of input is a command and its arguments, and ends in a line of output. All run on
 * one thread, which therefore owns the locks.
 */
public class Peer {
    /** Outlasts the test. A Redisson waiter's only timer is the holder's TTL. */
    private static final long LEASE_MINUTES = 10;

    private RedissonClient client;

    public static void main(String[] args) throws Exception {
        Peer peer = new Peer();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ");
            try {
                System.out.println(peer.run(words[0], words[1], words.length > 2 ? Integer.parseInt(words[2]) : 0));
            } catch (Exception e) {
                System.out.println(e.toString().replace('\n', ' '));
            }
        }
        Runtime.getRuntime().halt(0);
    }

    private Object run(String command, String name, int count) throws Exception {
        switch (command) {
            case "standalone":
            case "cluster":
                connect(command.equals("cluster"), name);
                return "ok";
            case "try":
                return client.getLock(name).tryLock(0, LEASE_MINUTES, TimeUnit.MINUTES);
            case "wait":
                sayWhenAsleep(Thread.currentThread());
                client.getLock(name).lock(LEASE_MINUTES, TimeUnit.MINUTES);
                return "ok";
            case "unlock":
                client.getLock(name).unlock();
                return "ok";
            case "force":
                return client.getLock(name).forceUnlock();
            case "locked":
                return client.getLock(name).isLocked();
            case "increment":
                increment(client.getLock(name), client.getAtomicLong(name + ":count"), count);
                return "ok";
            case "fence":
                return onFencedLock(name, "lockAndGetToken");
            case "token":
                return onFencedLock(name, "getToken");
            default:
                throw new IllegalArgumentException(command);
        }
    }

    private void connect(boolean cluster, String url) {
        Config config = new Config().setThreads(2).setNettyThreads(2);
        if (cluster) {
            config.useClusterServers().addNodeAddress(url).setMasterConnectionMinimumIdleSize(1).setTimeout(30_000);
        } else {
            config.useSingleServer().setAddress(url).setConnectionMinimumIdleSize(1).setTimeout(30_000);
        }
        client = Redisson.create(config);
    }

    /** Prints a line once the thread has subscribed, asked again, and gone to sleep until a message comes. */
    private static void sayWhenAsleep(Thread waiter) {
        new Thread(() -> {
            while (Arrays.stream(waiter.getStackTrace()).noneMatch(f -> f.getClassName().equals(Semaphore.class.getName()))) {
                LockSupport.parkNanos(2_000_000);
            }
            System.out.println("asleep");
        }).start();
    }

    /** Reads and then writes, so that only the lock keeps an update from being lost. */
    private static void increment(RLock lock, RAtomicLong counter, int times) {
        for (int i = 0; i < times; i++) {
            lock.lock();
            try {
                counter.set(counter.get() + 1);
            } finally {
                lock.unlock();
            }
        }
    }

    /** Uses reflection, because the old release has no RFencedLock. */
    private Object onFencedLock(String name, String method) throws Exception {
        Object lock = RedissonClient.class.getMethod("getFencedLock", String.class).invoke(client, name);
        return Class.forName("org.redisson.api.RFencedLock").getMethod(method).invoke(lock);
    }
}
