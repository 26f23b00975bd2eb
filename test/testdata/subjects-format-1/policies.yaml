# The first release made data and backup under this file, whose limits never refill. The calls were:
#
#   RL.CHECK ann p COST 4, RL.CHECK {org}bob p COST 2, RL.CHECK k1 p COST 5, RL.CHECK ann g COST 7
#   RL.POLICY BLOCK banned p -1
#   a snapshot, and then RL.CHECK ann p COST 1 and RL.POLICY ADJUST debtor p 70
#
# It made addresses, which is another backup, after these calls:
#
#   RL.POLICY BLOCK ip:2001:db8::1 p -1, RL.POLICY BLOCK ip:::ffff:192.0.2.1 p 3000000000000, RL.CHECK ip:2001:db8:1::1 p
#   SELECT 2, RL.POLICY BLOCK ip:192.0.2.2:80 p -1
policies:
  p: {limits: ["0/s,burst=100", "0/m,burst=50"]}
  g: {limits: ["0/h,burst=100"], scope: global}
