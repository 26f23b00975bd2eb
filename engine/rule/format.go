package rule

import "fmt"

// ShareOption is the text to append to a rule to set its SharesWhenFull.
const ShareOption = ",on_full=share"

// String returns the rule in its canonical form, which Parse reads back.
func (r Rule) String() string {
	period := r.PeriodText()
	if r.Algorithm == Fixed && r.calendar == noCalendar && r.Period == Week {
		// A window of 7d, unlike one of 1w, does not start on Monday.
		period = "7d"
	}
	text := fmt.Sprintf("%s:%d/%s", r.Algorithm, r.Limit, period)
	if r.Capacity != r.Limit {
		text += fmt.Sprint(",burst=", r.Capacity)
	}
	if r.zone != nil && r.zone.String() != "UTC" {
		text += ",tz=" + r.zone.String()
	}
	if r.SharesWhenFull {
		text += ShareOption
	}
	return text
}

// PeriodText returns the period in its largest whole unit, so periods of one
// length have one text.
func (r Rule) PeriodText() string {
	if r.months > 0 {
		return fmt.Sprint(r.months, "month")
	}
	units := [...]struct {
		name   string
		length int64
	}{{"w", Week}, {"d", Day}, {"h", Hour}, {"m", Minute}, {"s", Second}}
	for _, unit := range units {
		if r.Period%unit.length == 0 {
			return fmt.Sprint(r.Period/unit.length, unit.name)
		}
	}
	return fmt.Sprint(r.Period, "ms")
}
