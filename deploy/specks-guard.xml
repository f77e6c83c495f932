<!-- The guard station as a Windows service, for WinSW 2. docs/windows.md has the steps. -->
<service>
  <id>SpecksGuard</id>
  <name>Specks guard station</name>
  <description>Tells the line's PLC whether the robot may go on.</description>
  <!-- %BASE% is the folder that holds WinSW and this file. -->
  <executable>%BASE%\venv\Scripts\python.exe</executable>
  <arguments>-P -m specks guard run "%BASE%\station.toml"</arguments>
  <workingdirectory>%BASE%</workingdirectory>
  <!-- Otherwise the log is in the system's code page, which lacks most scripts. -->
  <env name="PYTHONUTF8" value="1"/>
  <serviceaccount>
    <domain>NT AUTHORITY</domain>
    <user>LocalService</user>
  </serviceaccount>
  <priority>abovenormal</priority>
  <onfailure action="restart" delay="2 sec"/>
  <!-- After Ctrl-C the station has this long to write the frames that still wait. -->
  <stoptimeout>30 sec</stoptimeout>
  <stopparentprocessfirst>true</stopparentprocessfirst>
  <logpath>%BASE%\logs</logpath>
  <log mode="roll-by-size">
    <sizeThreshold>10240</sizeThreshold>
    <keepFiles>8</keepFiles>
  </log>
</service>
