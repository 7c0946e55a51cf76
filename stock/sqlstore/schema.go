package sqlstore

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

const schemaVersion = 1

// ErrNewerSchema means that a later release has migrated the tables.
var ErrNewerSchema = errors.New("sqlstore: the tables are newer than this release of Redlatch")

const (
	itemColumns = "item_id, prefix, first_quantity, quantity, sold, per_buyer, opens_us, closes_us, retention_ns, revision, generation, removed"
	saleColumns = "item_id, order_id, buyer, quantity, expires_us, events"
)

// There are no foreign keys and no secondary indexes, since every sale would pay for them.
var schema = []sqlkit.Table{
	{Create: `CREATE TABLE IF NOT EXISTS {items} (
  item_id        {id} NOT NULL PRIMARY KEY,
  prefix         {id} NOT NULL,
  first_quantity {number} NOT NULL,
  quantity       {number} NOT NULL,
  sold           {number} NOT NULL,
  per_buyer      {number} NOT NULL,
  opens_us       {number} NOT NULL,
  closes_us      {number} NOT NULL,
  retention_ns   {number} NOT NULL,
  revision       {number} NOT NULL,
  generation     {number} NOT NULL,
  removed        {number} NOT NULL
){options}`, Probe: "SELECT " + itemColumns + " FROM {items} WHERE 1 = 0"},
	{Create: `CREATE TABLE IF NOT EXISTS {sales} (
  item_id     {id} NOT NULL,
  order_id    {id} NOT NULL,
  buyer       {id} NOT NULL,
  quantity    {number} NOT NULL,
  expires_us  {number} NOT NULL,
  events      {number} NOT NULL,
  sold_at     {time} NOT NULL DEFAULT ({now}),
  refunded_at {time},
  PRIMARY KEY (item_id, order_id)
){options}`, Probe: "SELECT " + saleColumns + ", sold_at, refunded_at FROM {sales} WHERE 1 = 0"},
	{Create: `CREATE TABLE IF NOT EXISTS {buyers} (
  item_id {id} NOT NULL,
  buyer   {id} NOT NULL,
  units   {number} NOT NULL,
  PRIMARY KEY (item_id, buyer)
){options}`, Probe: "SELECT item_id, buyer, units FROM {buyers} WHERE 1 = 0"},
	{Create: `CREATE TABLE IF NOT EXISTS {restocks} (
  item_id    {id} NOT NULL,
  restock_id {id} NOT NULL,
  quantity   {number} NOT NULL,
  PRIMARY KEY (item_id, restock_id)
){options}`, Probe: "SELECT item_id, restock_id, quantity FROM {restocks} WHERE 1 = 0"},
}

// Schema returns the statements that create the tables, in order and without semicolons, for those who run their own
// migrations. They are harmless to repeat. Config.Dialect must be set.
func Schema(config Config) ([]string, error) {
	config, err := config.withDefaults()
	if err = cmp.Or(err, pkg.NeedDialect(sqlkit.Dialect(config.Dialect))); err != nil {
		return nil, err
	}
	return tables(sqlkit.Dialect(config.Dialect), config.Table).Statements(), nil
}

func tables(dialect sqlkit.Dialect, prefix string) *sqlkit.Tables {
	blanks := slices.Clone(dialects[dialect].blanks)
	for _, table := range []string{"items", "sales", "buyers", "restocks"} {
		blanks = append(blanks, "{"+table+"}", dialect.Quote(prefix+"_"+table))
	}
	return &sqlkit.Tables{
		Package: pkg, Dialect: dialect, Name: prefix, Blanks: strings.NewReplacer(blanks...), Tables: schema,
		Version: schemaVersion, ErrNewer: ErrNewerSchema,
	}
}
