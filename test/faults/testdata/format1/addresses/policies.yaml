policies:
  p: {limits: ["0/s,burst=10", "0/m,burst=100"]}
  w: {limits: [fixed:100/d, log:50/3d, sliding:100/2d]}
  g: {limits: ["0/s,burst=100"], scope: global}
