package main

import (
	"cmp"
	"errors"
	"flag"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
)

type config struct {
	listen, redis, database, prefix string
	quantity, perBuyer              int64
	hold, maxLease                  time.Duration
	rate                            int
	hosts                           []string
	proxies                         []netip.Prefix
	controls                        bool
}

// quotedURL matches a URL that was given to the wrong flag. It may hold a password.
var quotedURL = regexp.MustCompile(`://(?:[^"\\]|\\.)*`)

func parseFlags(args []string, out io.Writer) (config, error) {
	var c config
	flags := flag.NewFlagSet("shop", flag.ContinueOnError)
	flags.SetOutput(io.Discard) // main prints an error, once
	flags.StringVar(&c.listen, "listen", "127.0.0.1:8080", "the `address` to serve on")
	flags.StringVar(&c.redis, "redis", "", "the `URL` of Redis (default $SHOP_REDIS, or an embedded server)")
	flags.StringVar(&c.database, "database", "", "the `URL` of the database (default $SHOP_DATABASE, or a temporary SQLite file)")
	flags.StringVar(&c.prefix, "prefix", "shop", "the `name` that starts the sale's keys and tables")
	flags.Int64Var(&c.quantity, "quantity", 200, "the `units` on sale at first, and in each restock")
	flags.Int64Var(&c.perBuyer, "per-buyer", 2, "the most `units` for one buyer, or 0 for no limit")
	flags.DurationVar(&c.hold, "hold", time.Minute, "how long an order waits for payment")
	flags.DurationVar(&c.maxLease, "max-lease", redlatch.DefaultMaxLease, "how long a dead instance can hold up the others")
	flags.IntVar(&c.rate, "rate", 50, "the `requests` a second for each client address")
	flags.BoolVar(&c.controls, "controls", false, "offer the demo's controls even if other machines can reach the shop")
	flags.Func("host", "a host `name` to answer to, beside localhost and IP addresses; may be repeated", func(name string) error {
		if strings.ContainsAny(name, ":/") {
			return errors.New("give only the name, with no scheme or port")
		}
		c.hosts = append(c.hosts, strings.ToLower(name))
		return nil
	})
	flags.Func("proxy", "the `network` of a reverse proxy whose X-Forwarded-For counts; may be repeated", func(text string) error {
		network, err := netip.ParsePrefix(text)
		if err != nil {
			return errors.New("give a network, such as 10.0.0.0/8, or 10.0.0.1/32 for one address")
		}
		c.proxies = append(c.proxies, network)
		return nil
	})
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		flags.SetOutput(out)
		flags.Usage()
		return c, err
	} else if err != nil {
		return c, errors.New(quotedURL.ReplaceAllString(err.Error(), "://…") + "; -h lists the flags")
	}
	// Not the flags' defaults, which -h would print with their passwords.
	c.redis, c.database = cmp.Or(c.redis, os.Getenv("SHOP_REDIS")), cmp.Or(c.database, os.Getenv("SHOP_DATABASE"))

	switch {
	case flags.NArg() > 0:
		return c, errors.New("it takes only flags; -h lists them")
	case strings.Contains(c.listen, "/"):
		return c, errors.New("-listen must be an address such as 127.0.0.1:8080, not a URL")
	case c.redis != "" && c.database == "":
		return c, errors.New("-redis needs -database, or the sale in Redis would outlive its temporary database")
	case !regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`).MatchString(c.prefix):
		return c, errors.New("-prefix must be up to 40 lower-case letters, digits and underscores, and start with a letter")
	case c.quantity < 1:
		return c, errors.New("-quantity must be at least 1")
	case c.perBuyer < 0:
		return c, errors.New("-per-buyer must be at least 1, or 0 for no limit")
	case c.hold < time.Millisecond:
		return c, errors.New("-hold must be at least 1ms")
	case c.rate < 1:
		return c, errors.New("-rate must be at least 1")
	}
	return c, nil
}
